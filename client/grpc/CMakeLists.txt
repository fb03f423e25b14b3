add_library(cubind_grpc_transport STATIC channel.cc grpc_transport.cc)
target_link_libraries(cubind_grpc_transport PRIVATE cubind_rpc cubind_settings)

# The same for the command. A process can hold only one copy of the messages, so the module takes
# them from the command's own.
add_library(cubind_grpc_module MODULE
  $<TARGET_OBJECTS:cubind_grpc_transport> $<TARGET_OBJECTS:cubind_rpc>)
target_link_libraries(cubind_grpc_module PRIVATE cubind_settings gRPC::grpc++ protobuf::libprotobuf)
# A symbol that is missing shows when the module is loaded, not when it is first called.
target_link_options(cubind_grpc_module PRIVATE LINKER:-z,now)
set_target_properties(cubind_grpc_module PROPERTIES
  OUTPUT_NAME cubind-grpc
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind)
