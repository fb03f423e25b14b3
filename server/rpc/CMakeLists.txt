cubind_add_proto(cubind_health_messages ${CMAKE_CURRENT_SOURCE_DIR} health.proto)
cubind_add_proto(cubind_health_rpc ${CMAKE_CURRENT_SOURCE_DIR} health.proto GRPC)
target_link_libraries(cubind_health_rpc PUBLIC cubind_health_messages gRPC::grpc++)

add_library(cubind_server_rpc STATIC
  acceptor.cc
  bypass_log.cc
  credentials.cc
  health.cc
  http_server.cc
  listener.cc
  lookup_socket.cc
  metrics.cc
  response_budget.cc
  rpc_service.cc
  security.cc
  token_file.cc)
target_link_libraries(cubind_server_rpc PUBLIC cubind_server_admin
  PRIVATE cubind_health_rpc cubind_rpc gRPC::grpc gRPC::grpc++_reflection PkgConfig::PROMETHEUS)
