# A library that carries its headers and cubind, and a program that uses it. This folder also builds
# by itself against an installed cubind, and then installs both.
if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  # With 3.25 here, CMake 3.25.1 fails to find CUDA 13.
  cmake_minimum_required(VERSION 3.24...3.25)
  project(poly LANGUAGES CXX)
  find_package(cubind REQUIRED)
  find_package(CUDAToolkit REQUIRED)
endif()

cubind_add_headers(poly_headers NAME Headers NAMESPACE poly FOLDER device)

add_library(poly SHARED poly.cc)
set_target_properties(poly PROPERTIES
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(poly INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(poly PUBLIC cubind::client PRIVATE poly_headers)

add_executable(example_shipped shipped.cc)
set_target_properties(example_shipped PROPERTIES
  OUTPUT_NAME shipped INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/cubind-runtime/lib")
target_include_directories(example_shipped PRIVATE ..)
target_link_libraries(example_shipped PRIVATE poly CUDA::cudart_static)

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  install(TARGETS poly DESTINATION lib)
  install(TARGETS example_shipped DESTINATION bin)
  cubind_install_runtime(poly DESTINATION lib)
else()
  add_dependencies(examples example_shipped)
endif()
