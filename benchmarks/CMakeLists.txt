set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(fragments)
add_subdirectory(service)
