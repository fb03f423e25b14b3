add_library(cubind_os STATIC
  cache_folder.cc
  file.cc
  hard_limits.cc
  install_paths.cc
  random_names.cc
  spawn.cc)
target_link_libraries(cubind_os PUBLIC cubind_values)
