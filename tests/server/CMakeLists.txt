add_subdirectory(rpc)

# twice.cu in the forms that only nvcc makes.
set(prebuilt ${CMAKE_CURRENT_BINARY_DIR})
set(whole_nvcc ${CUDAToolkit_NVCC_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/twice.cu)
set(nvcc ${whole_nvcc} -rdc=true)
add_custom_command(
  OUTPUT twice.fatbin twice.lto.fatbin twice.o twice.a whole.fatbin whole.packed.fatbin whole.o
  COMMAND ${nvcc} -fatbin -gencode arch=compute_90,code=sm_90 -o twice.fatbin
  COMMAND ${nvcc} -fatbin -gencode arch=compute_80,code=lto_80 -o twice.lto.fatbin
  COMMAND ${nvcc} -c -arch=sm_90 -o twice.o
  COMMAND ${whole_nvcc} -fatbin -arch=sm_90 -o whole.fatbin
  COMMAND ${whole_nvcc} -fatbin -arch=sm_90 -Xfatbin -compress-all -o whole.packed.fatbin
  COMMAND ${whole_nvcc} -c -arch=sm_90 -o whole.o
  COMMAND ${CMAKE_AR} rcs twice.a twice.o
  DEPENDS twice.cu
  VERBATIM)
add_custom_target(cubind_prebuild_fragments DEPENDS twice.a)
add_library(cubind_prebuilt_fragments INTERFACE)
target_compile_definitions(cubind_prebuilt_fragments INTERFACE
  CUBIND_PREBUILT_FRAGMENTS="${prebuilt}")
add_dependencies(cubind_prebuilt_fragments cubind_prebuild_fragments)

cubind_add_test(server_test
  ahead/change_test.cc
  ahead/compile_ahead_test.cc
  ahead/trails_test.cc
  caller/job_files_test.cc
  caller/mailbox_test.cc
  pch/pch_test.cc
  request/resolver_test.cc
  rpc/protocol_test.cc
  run/fresh_process_test.cc
  run/jobs_test.cc
  run/scheduler_test.cc
  run/spare_cores_test.cc
  tool/compile_test.cc
  tool/exactness_test.cc
  tool/kept_error_test.cc
  tool/link_test.cc
  tool/source_text_test.cc
  toolchain/own_toolkit_test.cc
  toolchain/toolchain_test.cc
  worker/option_property_test.cc
  worker/sandbox_test.cc
  LIBRARIES cubind_link cubind_prebuilt_fragments cubind_rpc cubind_server_admin cubind_worker_parts)
target_compile_definitions(server_test PRIVATE CUBIND_SERVER_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
