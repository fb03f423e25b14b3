set(CUBIND_TEST_MINIO "" CACHE FILEPATH "MinIO's server, for the tests of buckets")
if(NOT CUBIND_TEST_MINIO)
  return()
elseif(NOT TARGET cubind-bucket)
  message(FATAL_ERROR "CUBIND_TEST_MINIO is set, but this build has no support for buckets")
endif()

cubind_add_test(bucket_test bucket_store_test.cc
  ${PROJECT_SOURCE_DIR}/cache/bucket/courier/endpoint.cc
  LIBRARIES cubind_bucket)
target_compile_definitions(bucket_test PRIVATE
  CUBIND_MINIO="${CUBIND_TEST_MINIO}"
  CUBIND_PYTHON="${Python3_EXECUTABLE}"
  CUBIND_SERVERS="${CMAKE_CURRENT_SOURCE_DIR}/servers.py")

find_library(nvrtc nvrtc PATHS ${CUBIND_CUDA_ROOT} PATH_SUFFIXES lib64 lib REQUIRED NO_CACHE)
set(variables
  CUBIND_TEST_PROGRAM=$<TARGET_FILE:cubind-cli> TEST_MINIO=${CUBIND_TEST_MINIO} TEST_NVRTC=${nvrtc})
foreach(suite credentials_test.Credentials faults_test.Faults sharing_test.Sharing)
  add_test(NAME bucket.${suite} COMMAND Python3::Interpreter -B -m unittest -v ${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(bucket.${suite} PROPERTIES ENVIRONMENT "${variables}")
endforeach()
