find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# The examples need one Triton: the last that the tests were given.
set(tritons ${CUBIND_TEST_TRITONS})
list(POP_BACK tritons triton)
set(tools TEST_CUBIND=$<TARGET_FILE:cubind-cli> TEST_NVCC=${CUDAToolkit_NVCC_EXECUTABLE})

foreach(suite examples_test.Examples examples_test.Comparison pages_test.Pages)
  add_test(NAME ${suite} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${suite} PROPERTIES ENVIRONMENT "${tools};TEST_TRITON=${triton}" LABELS docs)
endforeach()
