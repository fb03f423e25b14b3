# An adapter loads it into a Python process, so it shows none of its own C++ runtime, and is never
# sanitized.
add_library(cubind_library_watch MODULE library_watch.cc python_calls.cc
  ${PROJECT_SOURCE_DIR}/base/plain/file_times.cc
  ${PROJECT_SOURCE_DIR}/base/plain/files.cc
  ${PROJECT_SOURCE_DIR}/base/plain/imports.cc
  ../../wire/file_access.cc)
target_include_directories(cubind_library_watch PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(cubind_library_watch PRIVATE -fno-sanitize=all -ffunction-sections)
target_link_libraries(cubind_library_watch PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(cubind_library_watch PRIVATE
  -fno-sanitize=all -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:-z,defs
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(cubind_library_watch PROPERTIES
  OUTPUT_NAME cubind-watch
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  INSTALL_RPATH "")
