# Apart, so that `cubind run` loads no protobuf.
add_library(cubind_settings STATIC endpoint.cc settings.cc)
target_link_libraries(cubind_settings PUBLIC cubind_base)

add_subdirectory(files)
add_subdirectory(grpc)

# The connection without gRPC, for the command, which loads that when it needs it.
add_library(cubind_calls STATIC
  build_call.cc
  connection.cc
  deposit_call.cc
  lookup_line.cc
  notices.cc
  own_daemon.cc
  own_toolkits.cc
  own_transport.cc
  replica_set.cc
  transport.cc)
target_link_libraries(cubind_calls PUBLIC cubind_client_files cubind_settings)

# For programs that last, and so could find another release's module after an upgrade.
add_library(cubind_connection INTERFACE)
target_link_libraries(cubind_connection INTERFACE cubind_calls cubind_grpc_transport)
