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

cubind_add_test(dropin_test dropin_test.cc guest_test.cc)
add_dependencies(dropin_test dropin_conformance dropin_linked_plugin)
target_compile_definitions(dropin_test PRIVATE
  CUBIND_CONFORMANCE="$<TARGET_FILE:dropin_conformance>"
  CUBIND_CUDA_BINDINGS_PROGRAM="${CMAKE_CURRENT_SOURCE_DIR}/cuda_bindings_program.py"
  CUBIND_LINKED_PLUGIN="$<TARGET_FILE:dropin_linked_plugin>"
  CUBIND_PYTHON="${Python3_EXECUTABLE}"
  CUBIND_PYTHON_PACKAGES="${CUBIND_TEST_PYTHON_PACKAGES}"
  CUBIND_SHIM="$<TARGET_FILE:cubind_shim>")
