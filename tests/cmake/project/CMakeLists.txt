# A library author's project. The tests copy it out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(author LANGUAGES CXX)

if(CUBIND_FOLDER)
  add_subdirectory(${CUBIND_FOLDER} cubind EXCLUDE_FROM_ALL)
elseif(CUBIND_URL)
  include(FetchContent)
  FetchContent_Declare(cubind GIT_REPOSITORY ${CUBIND_URL} GIT_TAG main)
  FetchContent_MakeAvailable(cubind)
elseif(PROJECT_IS_TOP_LEVEL)
  find_package(cubind 0.1 REQUIRED)
endif()

cubind_add_fragments(pieces NAME Scale NAMESPACE author::kernels SOURCE scale.cu
  PARAMETERS "typename T" MATRIX_FILE matrix.json)
target_include_directories(pieces PRIVATE include)
target_compile_definitions(pieces PRIVATE OFFSET=7)

add_executable(app app.cc)
target_link_libraries(app PRIVATE pieces)
