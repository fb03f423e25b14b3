# Runs real daemons and programs, and calls the compilers directly. The benchmarks use it too.
set(CUBIND_TEST_CUDA12 "" CACHE PATH "A CUDA 12 toolkit to test beside the main one")

add_library(cubind_compiler_calls STATIC compiler_calls.cc)
target_include_directories(cubind_compiler_calls PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubind_compiler_calls PRIVATE ${CMAKE_DL_LIBS})
add_executable(oracle oracle.cc)
target_link_libraries(oracle PRIVATE cubind_compiler_calls)
set_target_properties(oracle PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(cubind_test_support STATIC daemon.cc direct.cc process.cc temp_folder.cc)
target_link_libraries(cubind_test_support PUBLIC cubind_compiler_calls cubind_connection)
target_compile_definitions(cubind_test_support PRIVATE
  CUBIND_TOOLKIT="${CUBIND_CUDA_ROOT}"
  CUBIND_CUDA12="${CUBIND_TEST_CUDA12}")
add_dependencies(cubind_test_support cubind-cli oracle)
