find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# cubind_add_test(<name> <source>... [LIBRARIES <target>...])
#
# Makes a GoogleTest program, each of whose tests CTest runs in a process of its own.
function(cubind_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} cubind_test_support GTest::gmock_main)
  # Tests spend their time in other processes, and optimising them doubles the build's.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${name})
  set(labels ${CMAKE_CURRENT_BINARY_DIR}/${name}_labels.cmake)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/labels.cmake.in ${labels} @ONLY)
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${labels})
endfunction()

# It compiles the sources that use CUDA's headers against those of the toolkit under test.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
add_test(NAME CudaHeaders.TheSourcesCompile
         COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/cuda_headers_test.py
                 ${PROJECT_BINARY_DIR} ${CUDAToolkit_INCLUDE_DIRS})
set_tests_properties(CudaHeaders.TheSourcesCompile PROPERTIES
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts LABELS cuda-version SKIP_RETURN_CODE 77)

add_subdirectory(base)
add_subdirectory(bucket)
add_subdirectory(cache)
add_subdirectory(cli)
add_subdirectory(client)
add_subdirectory(cluster)
add_subdirectory(cmake)
add_subdirectory(docs)
add_subdirectory(faults)
add_subdirectory(fuzz)
add_subdirectory(release)
add_subdirectory(sanitizers)
add_subdirectory(server)
