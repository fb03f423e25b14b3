cubind_add_proto(cubind_records ${CMAKE_CURRENT_SOURCE_DIR} records.proto)
target_link_libraries(cubind_records PUBLIC cubind_messages)

add_library(cubind_cache STATIC database.cc keys.cc local_store.cc result_cache.cc)
target_link_libraries(cubind_cache
  PUBLIC cubind_base cubind_records
  PRIVATE cubind_log cubind_rocksdb)
