cubind_add_proto(cubind_records ${CMAKE_CURRENT_SOURCE_DIR} records.proto)
target_link_libraries(cubind_records PUBLIC cubind_messages)

add_library(cubind_cache STATIC
  errands.cc keys.cc leases.cc rejections.cc seal.cc shape.cc shared_store.cc signature_key.cc tier.cc)
target_link_libraries(cubind_cache PUBLIC cubind_base cubind_log cubind_records)

add_subdirectory(bucket)
add_subdirectory(folder)
add_subdirectory(itinerary)
add_subdirectory(layers)
add_subdirectory(local)
add_subdirectory(pack)
add_subdirectory(valkey)
