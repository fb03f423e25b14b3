# The shim goes into every process of other people's programs, in any container. So it needs
# glibc 2.17 alone, shows none of its own C++ runtime, and is never sanitized.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cubind_shim MODULE ${sources}
  ${PROJECT_SOURCE_DIR}/base/plain/files.cc
  ${PROJECT_SOURCE_DIR}/base/plain/frame_socket.cc
  ../../wire/agent_line.cc
  ../../wire/summary_gate.cc)
target_include_directories(cubind_shim PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_compile_options(cubind_shim PRIVATE
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-lto -fno-sanitize=all -ffunction-sections
  -fno-zero-initialized-in-bss)
target_link_libraries(cubind_shim PRIVATE cubind_cuda_headers)
# Two segments and lazy binding make it cheap to load.
target_link_options(cubind_shim PRIVATE
  -fno-sanitize=all -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:-z,defs LINKER:-z,lazy LINKER:-z,norelro LINKER:-z,noseparate-code
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(cubind_shim PROPERTIES
  OUTPUT_NAME cubind-dropin
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  INSTALL_RPATH ""
  UNITY_BUILD OFF)
