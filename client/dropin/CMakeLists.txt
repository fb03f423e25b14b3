# The shim goes into other people's programs: it needs libc alone, shows none of its own C++
# runtime, and is never sanitized.
add_library(cubind_dropin_shim MODULE
  frames.cc
  shim/helper_channel.cc
  shim/interpose.cc
  shim/library.cc
  shim/link.cc
  shim/nvjitlink_hooks.cc
  shim/nvrtc_hooks.cc)
target_include_directories(cubind_dropin_shim PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(cubind_dropin_shim PRIVATE
  -fno-exceptions -fno-rtti -fno-lto -fno-sanitize=all -ffunction-sections)
target_link_libraries(cubind_dropin_shim PRIVATE cubind_cuda_headers)
target_link_options(cubind_dropin_shim PRIVATE
  -fno-sanitize=all -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:-z,defs LINKER:-z,now LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map)
set_target_properties(cubind_dropin_shim PROPERTIES
  OUTPUT_NAME cubind-dropin
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map
  INSTALL_RPATH "")

add_library(cubind_dropin STATIC frames.cc launch.cc helper/same_code.cc)
target_link_libraries(cubind_dropin PUBLIC cubind_base)

add_executable(cubind-run-helper
  helper/job.cc
  helper/main.cc
  helper/process_watch.cc
  helper/service.cc
  helper/summary.cc)
target_link_libraries(cubind-run-helper PRIVATE cubind_connection cubind_cuda_headers cubind_dropin)
set_target_properties(cubind-run-helper PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
