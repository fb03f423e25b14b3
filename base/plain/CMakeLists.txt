# What the guests share with the rest. They go into other people's programs, so nothing here may
# need more than the standard library.
add_library(cubind_plain STATIC
  elf_sections.cc
  file_times.cc
  files.cc
  fragment_kind.cc
  frame_socket.cc
  imports.cc
  installation.cc
  library_folders.cc
  memory_folders.cc
  option_words.cc
  target_name.cc
  toolkit_search.cc)
target_compile_definitions(cubind_plain PRIVATE CUBIND_BUILD_TOOLKIT="${CUBIND_CUDA_ROOT}")
target_include_directories(cubind_plain PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubind_plain PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
