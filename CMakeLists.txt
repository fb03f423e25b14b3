cmake_minimum_required(VERSION 3.25)
project(cubind VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A persistent JIT compilation service for CUDA")

option(CUBIND_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CUBIND_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(CUBIND_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(CUBIND_INSTALL "Make the install rules" ON)
option(CUBIND_WERROR "Treat warnings as errors" OFF)
set(CUBIND_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Protobuf.cmake)
include(cmake/Fragments.cmake)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(cache)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(client/dropin)
add_subdirectory(client/library)
add_subdirectory(cli)

if(CUBIND_BUILD_TESTS OR CUBIND_BUILD_BENCHMARKS)
  add_subdirectory(tests/support)
endif()

if(CUBIND_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()

if(CUBIND_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(CUBIND_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()

if(CUBIND_INSTALL)
  include(cmake/Install.cmake)
endif()
if(CUBIND_INSTALL AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Packaging.cmake)
endif()
