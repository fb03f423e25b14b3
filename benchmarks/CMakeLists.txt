set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

add_subdirectory(fragments)
add_subdirectory(service)
