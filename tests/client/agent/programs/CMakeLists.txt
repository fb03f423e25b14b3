find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# These run whole programs beside the real nvcc, so they are written in Python.
foreach(suite
    calls_test.Forms
    calls_test.RealTool
    cutile_test.CuTile
    edits_test.Edits
    host_edits_test.Edits
    host_test.Compilers
    host_test.NvccLinks
    host_test.OtherCompilers
    host_test.Outputs
    memory_test.Memory
    outputs_test.Files
    outputs_test.Messages
    paths_test.Folders
    paths_test.Names
    processes_test.Builds
    processes_test.Ranks
    processes_test.Sandboxes
    variables_test.Machine
    variables_test.Variables)
  add_test(NAME ${suite} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${suite} PROPERTIES
    ENVIRONMENT "TEST_CUBIND=$<TARGET_FILE:cubind-cli>;TEST_NVCC=${CUDAToolkit_NVCC_EXECUTABLE}"
    LABELS programs)
endforeach()

set(CUBIND_TEST_CUTILE "" CACHE PATH "A folder that holds cuTile and tileiras, for the tests")
set_property(TEST cutile_test.CuTile APPEND PROPERTY ENVIRONMENT TEST_CUTILE=${CUBIND_TEST_CUTILE})
