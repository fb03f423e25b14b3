# What the run's helper needs to serve calls of nvcc and ptxas.
add_library(cubind_programs STATIC
  call_folders.cc
  call_manifest.cc
  call_view.cc
  file_access.cc
  held_paths.cc
  mentions.cc
  products.cc
  same_output.cc
  tool_command.cc
  tool_environment.cc
  tool_frames.cc
  tool_job.cc
  tool_options.cc)
target_link_libraries(cubind_programs PUBLIC cubind_connection cubind_dropin)

add_subdirectory(runner)
