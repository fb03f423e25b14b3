cubind_add_proto(cubind_messages ${CMAKE_CURRENT_SOURCE_DIR} cubind/v1/cubind.proto)
# For the command's gRPC module.
set_target_properties(cubind_messages PROPERTIES CXX_VISIBILITY_PRESET default)

cubind_add_proto(cubind_rpc ${CMAKE_CURRENT_SOURCE_DIR} cubind/v1/cubind.proto GRPC)
target_link_libraries(cubind_rpc PUBLIC cubind_messages gRPC::grpc++)
