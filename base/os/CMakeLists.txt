add_library(cubind_os STATIC
  cache_folder.cc
  control_groups.cc
  file.cc
  hard_limits.cc
  install_paths.cc
  mount_guard.cc
  parked_file.cc
  random_names.cc
  spawn.cc
  writers.cc)
target_link_libraries(cubind_os PUBLIC cubind_values)
