add_library(cubind_client_files STATIC
  allowed_paths.cc
  client_disk.cc
  include_scan.cc
  list_memory.cc
  mapped_source.cc
  source_files.cc)
target_link_libraries(cubind_client_files PUBLIC cubind_base cubind_messages)
