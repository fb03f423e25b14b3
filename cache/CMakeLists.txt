cubind_add_proto(cubind_records ${CMAKE_CURRENT_SOURCE_DIR} records.proto)
target_link_libraries(cubind_records PUBLIC cubind_messages)

add_library(cubind_cache STATIC
  database.cc keys.cc large_values.cc local_store.cc result_cache.cc shape.cc)
target_link_libraries(cubind_cache
  PUBLIC cubind_base cubind_records
  PRIVATE cubind_log cubind_rocksdb)

add_library(cubind_shared_cache STATIC
  leases.cc
  shared_results.cc
  valkey_client.cc
  valkey_connection.cc
  valkey_store.cc
  valkey_url.cc)
target_link_libraries(cubind_shared_cache
  PUBLIC cubind_cache
  PRIVATE cubind_log OpenSSL::SSL PkgConfig::HIREDIS)
