# twice.cu in the forms that only nvcc makes.
set(prebuilt ${CMAKE_CURRENT_BINARY_DIR})
set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/twice.cu -rdc=true)
add_custom_command(
  OUTPUT twice.fatbin twice.lto.fatbin twice.o twice.a
  COMMAND ${nvcc} -fatbin -gencode arch=compute_90,code=sm_90 -o twice.fatbin
  COMMAND ${nvcc} -fatbin -gencode arch=compute_80,code=lto_80 -o twice.lto.fatbin
  COMMAND ${nvcc} -c -arch=sm_90 -o twice.o
  COMMAND ${CMAKE_AR} rcs twice.a twice.o
  DEPENDS twice.cu
  VERBATIM)
add_custom_target(cubind_prebuild_fragments DEPENDS twice.a)
add_library(cubind_prebuilt_fragments INTERFACE)
target_compile_definitions(cubind_prebuilt_fragments INTERFACE
  CUBIND_PREBUILT_FRAGMENTS="${prebuilt}")
add_dependencies(cubind_prebuilt_fragments cubind_prebuild_fragments)

cubind_add_test(server_test
  compile_test.cc jobs_test.cc link_test.cc pch_test.cc protocol_test.cc sandbox_test.cc
  toolchain_test.cc
  LIBRARIES cubind_prebuilt_fragments cubind_rpc cubind_service cubind_worker_parts)
