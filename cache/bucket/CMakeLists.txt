add_library(cubind_bucket STATIC
  bucket_client.cc
  bucket_lease_board.cc
  bucket_store.cc
  courier_process.cc
  shared_bucket.cc)
target_link_libraries(cubind_bucket PUBLIC cubind_cache)

add_subdirectory(courier)
if(TARGET cubind-bucket)
  add_dependencies(cubind_bucket cubind-bucket)
endif()
