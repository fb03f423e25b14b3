find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

set(CUBIND_TEST_TRITONS "" CACHE STRING "Folders that each hold a version of Triton, for the tests")
function(cubind_add_triton_test name suite triton)
  set(tools CUBIND_TEST_PROGRAM=$<TARGET_FILE:cubind-cli> TEST_NVCC=${CUDAToolkit_NVCC_EXECUTABLE})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${tools};CUBIND_TEST_TRITON=${triton}")
endfunction()
cubind_add_triton_test(triton_test.PythonTest triton_test.PythonTest "")
cubind_add_triton_test(deposits_test.Exchange deposits_test.Exchange "")
foreach(triton IN LISTS CUBIND_TEST_TRITONS)
  cmake_path(GET triton FILENAME name)
  foreach(suite triton_test.Keys triton_test.Processes triton_test.Debugging triton_edits_test.Edits)
    cubind_add_triton_test(${suite}.${name} ${suite} ${triton})
  endforeach()
endforeach()
