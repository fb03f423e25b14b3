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
endfunction()

add_subdirectory(base)
add_subdirectory(cache)
add_subdirectory(cli)
add_subdirectory(client)
add_subdirectory(cluster)
add_subdirectory(cmake)
add_subdirectory(dropin)
add_subdirectory(faults)
add_subdirectory(fuzz)
add_subdirectory(library)
add_subdirectory(release)
add_subdirectory(sanitizers)
add_subdirectory(server)
