# What the library, the command line and the drop-in mode's helper share.
add_library(cubind_connection STATIC
  allowed_paths.cc
  build_call.cc
  channel.cc
  client_disk.cc
  connection.cc
  include_scan.cc
  list_memory.cc
  mapped_source.cc
  own_daemon.cc
  replica_set.cc
  settings.cc
  source_files.cc
  transport.cc)
target_link_libraries(cubind_connection PUBLIC cubind_base cubind_messages PRIVATE cubind_rpc)
