# A program of its own, so that the command line does not load RocksDB.
add_executable(cubind-daemon daemon.cc detach.cc flags.cc machine.cc main.cc open_tiers.cc)
target_link_libraries(cubind-daemon PRIVATE cubind_server_rpc CLI11::CLI11)
# At the start, the loader searches the libraries in order for each of some 30,000 symbols. So those
# that have most of them come first, which target_link_libraries cannot arrange.
target_link_options(cubind-daemon PRIVATE LINKER:--push-state,--no-as-needed
  ${CUBIND_ROCKSDB_LIBRARY} $<TARGET_FILE:gRPC::grpc> -lstdc++ $<TARGET_FILE:OpenSSL::Crypto>
  $<TARGET_FILE:protobuf::libprotobuf> LINKER:--pop-state)
set_target_properties(cubind-daemon PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
add_dependencies(cubind-daemon cubind-worker)
