add_library(cubind_manifest STATIC
  change_watch.cc
  digest_memo.cc
  file_observer.cc
  manifest.cc
  own_process_paths.cc
  path_condition.cc
  virtual_path.cc)
target_link_libraries(cubind_manifest PUBLIC cubind_os)
