cubind_add_proto(cubind_messages ${CMAKE_CURRENT_SOURCE_DIR} cubind/v1/cubind.proto)

cubind_add_proto(cubind_rpc ${CMAKE_CURRENT_SOURCE_DIR} cubind/v1/cubind.proto GRPC)
target_link_libraries(cubind_rpc PUBLIC cubind_messages gRPC::grpc++)
