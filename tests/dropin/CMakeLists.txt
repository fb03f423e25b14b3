# These stand for other people's programs, so they use nothing of cubind's.
add_executable(dropin_conformance conformance_calls.cc conformance_main.cc)
add_library(dropin_linked_plugin MODULE linked_plugin.cc)
find_library(CUBIND_NVJITLINK_LIBRARY nvJitLink HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
target_link_libraries(dropin_conformance PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(dropin_linked_plugin PRIVATE ${CUDA_nvrtc_LIBRARY} ${CUBIND_NVJITLINK_LIBRARY})
set_target_properties(dropin_linked_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(target dropin_conformance dropin_linked_plugin)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE cubind_cuda_headers)
  target_compile_options(${target} PRIVATE -O0 -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()

find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
set(CUBIND_TEST_PYTHON_PACKAGES "" CACHE PATH "A folder with NVIDIA's cuda-bindings, for the tests")

cubind_add_test(dropin_test dropin_test.cc frames_test.cc guest_test.cc
                LIBRARIES cubind_dropin)
add_dependencies(dropin_test dropin_conformance dropin_linked_plugin)
target_compile_definitions(dropin_test PRIVATE
  CUBIND_CONFORMANCE="$<TARGET_FILE:dropin_conformance>"
  CUBIND_CUDA_BINDINGS_PROGRAM="${CMAKE_CURRENT_SOURCE_DIR}/cuda_bindings_program.py"
  CUBIND_LINKED_PLUGIN="$<TARGET_FILE:dropin_linked_plugin>"
  CUBIND_PYTHON="${Python3_EXECUTABLE}"
  CUBIND_PYTHON_PACKAGES="${CUBIND_TEST_PYTHON_PACKAGES}"
  CUBIND_SHIM="$<TARGET_FILE:cubind_dropin_shim>")

set(CUBIND_TEST_TRITONS "" CACHE STRING "Folders that each hold a version of Triton, for the tests")
function(cubind_add_triton_test name suite triton)
  set(tools CUBIND_TEST_PROGRAM=$<TARGET_FILE:cubind-cli> TEST_NVCC=${CUDAToolkit_NVCC_EXECUTABLE})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${tools};CUBIND_TEST_TRITON=${triton}")
endfunction()
cubind_add_triton_test(triton_test.PythonTest triton_test.PythonTest "")
foreach(triton IN LISTS CUBIND_TEST_TRITONS)
  cmake_path(GET triton FILENAME name)
  foreach(suite triton_test.Keys triton_test.Processes triton_test.Debugging triton_edits_test.Edits)
    cubind_add_triton_test(${suite}.${name} ${suite} ${triton})
  endforeach()
endforeach()
