add_library(cubind_folder_cache STATIC
  folder_files.cc
  folder_lease_board.cc
  folder_store.cc
  shared_folder.cc)
target_link_libraries(cubind_folder_cache PUBLIC cubind_cache)
