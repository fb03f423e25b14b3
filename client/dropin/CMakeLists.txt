# The shim goes into every process of other people's programs, in any container. So it needs
# glibc 2.17 alone, shows none of its own C++ runtime, and is never sanitized.
add_library(cubind_dropin_shim MODULE
  ${PROJECT_SOURCE_DIR}/base/plain/frame_socket.cc
  frames.cc
  shim/automatic_pch.cc
  shim/binding.cc
  shim/exports.cc
  shim/hand_over.cc
  shim/helper_channel.cc
  shim/interpose.cc
  shim/keep_preload.cc
  shim/library.cc
  shim/link.cc
  shim/loader.cc
  shim/nvjitlink_hooks.cc
  shim/nvrtc_hooks.cc
  shim/python_path.cc
  shim/runtime.cc
  shim/this_run.cc
  summary_gate.cc)
target_include_directories(cubind_dropin_shim PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(cubind_dropin_shim PRIVATE
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-lto -fno-sanitize=all -ffunction-sections
  -fno-zero-initialized-in-bss)
target_link_libraries(cubind_dropin_shim PRIVATE cubind_cuda_headers)
# Two segments and lazy binding make it cheap to load.
target_link_options(cubind_dropin_shim PRIVATE
  -fno-sanitize=all -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:-z,defs LINKER:-z,lazy LINKER:-z,norelro LINKER:-z,noseparate-code
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map)
set_target_properties(cubind_dropin_shim PROPERTIES
  OUTPUT_NAME cubind-dropin
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map
  INSTALL_RPATH ""
  UNITY_BUILD OFF)

foreach(module _cubind_deposits _cubind_imports _cubind_triton sitecustomize)
  configure_file(python/${module}.py ${PROJECT_BINARY_DIR}/lib/cubind/python/${module}.py COPYONLY)
endforeach()

add_library(cubind_dropin STATIC frames.cc launch.cc summary_gate.cc tally.cc helper/same_code.cc)
# Apart, so that `cubind run` loads no OpenSSL.
set_source_files_properties(helper/same_code.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(cubind_dropin PUBLIC cubind_base)

add_executable(cubind-run-helper
  helper/framework_job.cc
  helper/program_job.cc
  helper/main.cc
  helper/process_watch.cc
  helper/tool_conversation.cc
  helper/triton_exchange.cc
  helper/watched_service.cc
  helper/summary.cc)
target_link_libraries(cubind-run-helper PRIVATE
  cubind_connection cubind_cuda_headers cubind_dropin cubind_programs)
set_target_properties(cubind-run-helper PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
