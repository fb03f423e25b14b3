# It starts once for each call of a tool, with the caller's LD_LIBRARY_PATH, so it needs libc
# alone. It cannot be sanitized, since it is a tracer.
add_executable(cubind-run-tool
  child.cc main.cc observer.cc output_guard.cc outputs.cc streams.cc trace.cc watcher.cc
  written_files.cc
  ${PROJECT_SOURCE_DIR}/base/plain/file_times.cc
  ${PROJECT_SOURCE_DIR}/base/plain/files.cc
  ${PROJECT_SOURCE_DIR}/base/plain/frame_socket.cc
  ../../wire/agent_line.cc
  ../../wire/file_access.cc)
target_link_options(cubind-run-tool PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
# GCC takes each file of a unit for a header, where a type of no linkage would be a fault.
target_compile_options(cubind-run-tool PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set_target_properties(cubind-run-tool PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})

# Preloaded into each step of a watched job.
add_library(cubind_step_preload MODULE short_realpath.cc variable_watch.cc)
target_compile_options(cubind_step_preload PRIVATE -fno-exceptions)
set_target_properties(cubind_step_preload PROPERTIES
  OUTPUT_NAME cubind-step
  UNITY_BUILD OFF
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind)
add_dependencies(cubind-run-tool cubind_step_preload)

foreach(target cubind-run-tool cubind_step_preload)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "")
endforeach()
