add_library(cubind_grpc STATIC grpc/dial.cc grpc/rpc_channel.cc)
target_link_libraries(cubind_grpc PRIVATE cubind_base gRPC::grpc++ protobuf::libprotobuf)

# The same for the command, which loads it when it needs it.
add_library(cubind_grpc_module MODULE $<TARGET_OBJECTS:cubind_grpc>)
target_link_libraries(cubind_grpc_module PRIVATE cubind_base gRPC::grpc++ protobuf::libprotobuf)
# A symbol that is missing shows when the module is loaded, not when it is first called.
target_link_options(cubind_grpc_module PRIVATE LINKER:-z,now)
set_target_properties(cubind_grpc_module PROPERTIES
  OUTPUT_NAME cubind-grpc
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind)

# The connection without gRPC.
file(GLOB sources CONFIGURE_DEPENDS *.cc files/*.cc)
add_library(cubind_calls STATIC ${sources})
target_link_libraries(cubind_calls PUBLIC cubind_base cubind_wire cubind_messages)

# For programs that last, and so could find another release's module after an upgrade.
add_library(cubind_connection INTERFACE)
target_link_libraries(cubind_connection INTERFACE cubind_calls cubind_grpc)
