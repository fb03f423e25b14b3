add_subdirectory(worker)

add_library(cubind_toolchain_layout STATIC toolchain_layout.cc)
target_compile_definitions(cubind_toolchain_layout PRIVATE
  CUBIND_BUILD_TOOLKIT="${CUBIND_CUDA_ROOT}")
target_link_libraries(cubind_toolchain_layout PUBLIC cubind_base)

# The service without its transport.
add_library(cubind_service STATIC
  attempt.cc
  cache_search.cc
  caller.cc
  job_files.cc
  job_runner.cc
  known_fields.cc
  known_files.cc
  machine.cc
  mailbox.cc
  miss_log.cc
  pch.cc
  pch_pool.cc
  peer.cc
  plan.cc
  prologue.cc
  recipe_diff.cc
  resolver.cc
  results.cc
  scheduler.cc
  service.cc
  shared_tier.cc
  toolchain.cc
  toolchain_set.cc
  warm.cc
  worker_parent.cc
  worker_process.cc)
target_link_libraries(cubind_service PUBLIC
  cubind_cache cubind_log cubind_shared_cache cubind_toolchain_layout cubind_worker_channel)

cubind_add_proto(cubind_health_messages ${CMAKE_CURRENT_SOURCE_DIR} health.proto)
cubind_add_proto(cubind_health_rpc ${CMAKE_CURRENT_SOURCE_DIR} health.proto GRPC)
target_link_libraries(cubind_health_rpc PUBLIC cubind_health_messages gRPC::grpc++)

# A program of its own, so that the command line does not load RocksDB.
add_executable(cubind-daemon
  credentials.cc
  daemon.cc
  detach.cc
  flags.cc
  health.cc
  http_server.cc
  listener.cc
  main.cc
  metrics.cc
  rpc_service.cc
  security.cc
  token_file.cc)
target_link_libraries(cubind-daemon PRIVATE
  cubind_service cubind_health_rpc cubind_rpc gRPC::grpc gRPC::grpc++_reflection CLI11::CLI11 PkgConfig::PROMETHEUS)
set_target_properties(cubind-daemon PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
add_dependencies(cubind-daemon cubind-worker)
