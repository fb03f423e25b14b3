# It starts once for each call of nvcc or ptxas, with the caller's LD_LIBRARY_PATH, so it needs libc
# alone. It cannot be sanitized, since it is a tracer.
add_executable(cubind-run-tool
  ${PROJECT_SOURCE_DIR}/base/plain/file_times.cc
  ${PROJECT_SOURCE_DIR}/base/plain/frame_socket.cc
  child.cc
  main.cc
  observer.cc
  outputs.cc
  trace.cc
  ../file_access.cc
  ../tool_frames.cc
  ../../dropin/frames.cc)
target_include_directories(cubind-run-tool PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(cubind-run-tool PRIVATE -fno-sanitize=all)
target_link_options(cubind-run-tool PRIVATE
  -fno-sanitize=all -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed)
set_target_properties(cubind-run-tool PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY}
  INSTALL_RPATH "")
