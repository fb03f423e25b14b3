find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# These run CMake, the compilers and whole programs, so they are written in Python.
foreach(suite
    examples_test.ExamplesTest
    matrix_test.MatrixTest
    package_test.InstalledPackageTest
    package_test.SubprojectTest
    packaging_test.PackagingTest
    shipping_test.ShippingTest)
  add_test(NAME ${suite} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${suite} PROPERTIES
    ENVIRONMENT CUBIND_TEST_BUILD=${PROJECT_BINARY_DIR}
    SKIP_REGULAR_EXPRESSION "\nOK \\(skipped")
  # A program that is built without sanitizers cannot link a library that has them.
  if(CUBIND_SANITIZE OR NOT CUBIND_INSTALL OR NOT CUBIND_BUILD_EXAMPLES)
    set_tests_properties(${suite} PROPERTIES DISABLED ON)
  endif()
endforeach()

# Compiled by the tests above, and listed here for the linters.
add_subdirectory(project EXCLUDE_FROM_ALL)
add_library(every_template OBJECT EXCLUDE_FROM_ALL every_template.cc)
target_link_libraries(every_template PRIVATE cubind::client)
