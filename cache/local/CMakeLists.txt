add_library(cubind_local_cache STATIC
  baked_store.cc
  database.cc
  large_values.cc
  local_store.cc)
target_link_libraries(cubind_local_cache PUBLIC cubind_cache PRIVATE cubind_rocksdb)
