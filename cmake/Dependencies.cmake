# Finds the system's libraries. Nothing is downloaded.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(absl CONFIG REQUIRED)
if(absl_VERSION VERSION_GREATER_EQUAL 20250814)
  # It deprecates the only way in which Debian 12's Abseil takes a lock.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-deprecated-declarations>)
endif()
# Debian's protobuf has no CMake package; newer ones need theirs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)

# RocksDB's own package asks for the development files of every compressor.
find_path(CUBIND_ROCKSDB_INCLUDE_DIR rocksdb/db.h REQUIRED)
find_library(CUBIND_ROCKSDB_LIBRARY rocksdb REQUIRED)
add_library(cubind_rocksdb INTERFACE IMPORTED)
target_include_directories(cubind_rocksdb INTERFACE ${CUBIND_ROCKSDB_INCLUDE_DIR})
target_link_libraries(cubind_rocksdb INTERFACE ${CUBIND_ROCKSDB_LIBRARY})

# Only CUDA's headers are needed to build: its libraries are opened at run time.
# CMake 3.25.1 fails on a toolkit without nvToolsExt, such as CUDA 13, if the project asks for 3.25.
set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
find_package(CUDAToolkit 12 REQUIRED)
add_library(cubind_cuda_headers INTERFACE IMPORTED)
target_include_directories(cubind_cuda_headers INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
get_filename_component(CUBIND_CUDA_ROOT ${CUDAToolkit_BIN_DIR} DIRECTORY)
