# Runs real daemons and programs, and calls the compilers directly. The benchmarks use it too.
set(CUBIND_TEST_CUDA12 "" CACHE PATH "A CUDA 12 toolkit to test beside the main one")

add_library(cubind_test_support STATIC daemon.cc direct.cc process.cc temp_folder.cc)
target_link_libraries(cubind_test_support PUBLIC cubind_connection PRIVATE cubind_toolchain_layout)
set_property(SOURCE daemon.cc PROPERTY COMPILE_DEFINITIONS
  CUBIND_TOOLKIT="${CUBIND_CUDA_ROOT}"
  CUBIND_CUDA12="${CUBIND_TEST_CUDA12}")
add_dependencies(cubind_test_support cubind-cli)
