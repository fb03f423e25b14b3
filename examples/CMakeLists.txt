# Part of cubind's build, or a project of its own against an installed cubind.
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  # With 3.25 here, CMake 3.25.1 fails to find CUDA 13.
  cmake_minimum_required(VERSION 3.24...3.25)
  project(cubind_examples LANGUAGES CXX)
  find_package(cubind REQUIRED)
  find_package(CUDAToolkit REQUIRED)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples/bin)
add_custom_target(examples)

# Builds <name>.cc, with the fragments of the target <name>_fragments if there is one.
function(add_example name)
  add_executable(example_${name} ${name}.cc)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  target_include_directories(example_${name} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_link_libraries(example_${name} PRIVATE
    cubind::client CUDA::cudart_static $<TARGET_NAME_IF_EXISTS:${name}_fragments>)
  add_dependencies(examples example_${name})
endfunction()

foreach(name hello saxpy mandelbrot composition source autotune tour shipped)
  add_subdirectory(${name})
endforeach()
