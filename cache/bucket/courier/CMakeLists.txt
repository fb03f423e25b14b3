# Without AWS's libraries there is no courier, and the daemon says so when a bucket is named.
set(CUBIND_AWS_ROOT "" CACHE PATH
    "A conda environment with aws-c-auth, whose libraries are then installed with cubind")

set(only_there "")
if(CUBIND_AWS_ROOT)
  set(only_there PATHS ${CUBIND_AWS_ROOT} PATH_SUFFIXES include lib NO_DEFAULT_PATH REQUIRED)
endif()
# Their own CMake packages would look for OpenSSL again, which need not be the daemon's.
find_path(aws_headers aws/auth/credentials.h ${only_there} NO_CACHE)
if(aws_headers)
  file(STRINGS ${aws_headers}/aws/auth/credentials.h is_recent REGEX "imds_endpoint;")
endif()
if(NOT is_recent)
  message(NOTICE "cubind is built without support for buckets, which needs aws-c-auth 1.0 or newer")
  return()
endif()

add_executable(cubind-bucket
  credential_keeper.cc credential_sources.cc endpoint.cc http.cc main.cc profile.cc s3.cc)
target_include_directories(cubind-bucket SYSTEM PRIVATE ${aws_headers})
target_link_libraries(cubind-bucket PRIVATE cubind_plain)
set_target_properties(cubind-bucket PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})

set(libraries "")
foreach(name auth http sdkutils io common)
  find_library(aws_${name} aws-c-${name} ${only_there} REQUIRED NO_CACHE)
  list(APPEND libraries ${aws_${name}})
endforeach()
if(NOT CUBIND_AWS_ROOT)
  target_link_libraries(cubind-bucket PRIVATE ${libraries})
  return()
endif()

# The copies are found by a relative path, in the build folder as in an installation. Each finds
# the others beside itself. As options, the originals put no folder into the run path.
set(copies ${PROJECT_BINARY_DIR}/lib/cubind/aws)
file(MAKE_DIRECTORY ${copies})
file(GLOB needed ${CUBIND_AWS_ROOT}/lib/libaws-c-*.so.?.?
     ${CUBIND_AWS_ROOT}/lib/libs2n.so.? ${CUBIND_AWS_ROOT}/lib/libcrypto.so.?)
foreach(library IN LISTS needed)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${copies}/${name} ONLY_IF_DIFFERENT)
endforeach()
target_link_options(cubind-bucket PRIVATE LINKER:--push-state,--no-as-needed ${libraries}
  LINKER:--pop-state LINKER:-rpath-link,${CUBIND_AWS_ROOT}/lib)
set(way "$ORIGIN/../../lib/cubind/aws")
set_target_properties(cubind-bucket PROPERTIES BUILD_RPATH ${way} INSTALL_RPATH ${way})
if(CUBIND_INSTALL)
  install(DIRECTORY ${copies} DESTINATION lib/cubind)
  install(DIRECTORY ${CUBIND_AWS_ROOT}/notices/ DESTINATION share/doc/cubind/third-party/aws)
endif()
