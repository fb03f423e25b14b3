find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

set(CUBIND_TEST_TRITONS "" CACHE STRING "Folders that each hold a version of Triton, for the tests")
set(CUBIND_TEST_WARP "" CACHE PATH "A folder that holds Warp and NumPy, for the tests")
set(CUBIND_TEST_TORCH "" CACHE FILEPATH "A Python that has PyTorch, for the tests")
set(CUBIND_TEST_JAX "" CACHE PATH "A folder that holds JAX, for the tests")
set(CUBIND_TEST_JAX_PYTHON "" CACHE FILEPATH "The Python to run that with, if not the tests' own")

# Further arguments are variables, as NAME=VALUE.
function(cubind_add_guest_test name suite)
  set(tools CUBIND_TEST_PROGRAM=$<TARGET_FILE:cubind-cli> TEST_NVCC=${CUDAToolkit_NVCC_EXECUTABLE})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${tools};${ARGN}")
endfunction()

foreach(suite triton_test.PythonTest deposits_test.Exchange cached_test.Keys cached_test.Callers
              cached_test.Faults enable_test.Enable report_test.Report server_test.HostFirst
              tuning_gpu_test.Tuning)
  cubind_add_guest_test(${suite} ${suite} CUBIND_TEST_TRITON=)
endforeach()
foreach(triton IN LISTS CUBIND_TEST_TRITONS)
  cmake_path(GET triton FILENAME name)
  foreach(suite triton_test.Keys triton_test.Processes triton_test.Debugging triton_edits_test.Edits
                tuning_test.Choices tuning_test.SideBySide explain_test.Triton)
    cubind_add_guest_test(${suite}.${name} ${suite} CUBIND_TEST_TRITON=${triton})
  endforeach()
endforeach()
if(CUBIND_TEST_JAX)
  foreach(suite Keys Calls Choices Faults Ranks)
    cubind_add_guest_test(jax_test.${suite} jax_test.${suite} CUBIND_TEST_JAX=${CUBIND_TEST_JAX}
                          CUBIND_TEST_JAX_PYTHON=${CUBIND_TEST_JAX_PYTHON})
  endforeach()
endif()
foreach(suite Ptxas Fleets PassedCalls)
  cubind_add_guest_test(explain_test.${suite} explain_test.${suite})
endforeach()
if(CUBIND_TEST_WARP)
  foreach(suite Modules Headers Options Passing Mathdx)
    cubind_add_guest_test(warp_test.${suite} warp_test.${suite} CUBIND_TEST_WARP=${CUBIND_TEST_WARP})
  endforeach()
endif()
if(CUBIND_TEST_TORCH)
  foreach(suite Hits ProgramsCode Additions Settings Choices Renewal Ranks)
    cubind_add_guest_test(inductor_test.${suite} inductor_test.${suite}
                          CUBIND_TEST_TORCH=${CUBIND_TEST_TORCH})
  endforeach()
endif()
