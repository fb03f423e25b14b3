add_subdirectory(driver)

# It goes into other people's programs, and so needs the standard library alone: -z defs holds it
# to that. gRPC and the rest are in cubind-relay.
add_library(cubind_client SHARED
  ../dropin/frames.cc
  ../dropin/tally.cc
  binary.cc
  builder.cc
  client.cc
  error.cc
  first_release.cc
  fragment_set.cc
  instantiate.cc
  loaded_kernel.cc
  loaded_module.cc
  module_cache.cc
  program.cc
  relay_process.cc
  relay_session.cc
  request_pool.cc
  standard_headers.cc
  work.cc)
add_subdirectory(local)
add_library(cubind::client ALIAS cubind_client)
target_include_directories(cubind_client PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include> $<INSTALL_INTERFACE:include>)
target_compile_features(cubind_client INTERFACE cxx_std_17)
target_link_libraries(cubind_client PRIVATE cubind_driver cubind_link)
add_dependencies(cubind_client cubind-daemon cubind-relay)

# Its handlers for fork and exit outlive every client, so the library is never unloaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(cubind_client PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
  ${CUBIND_NO_UNDEFINED})
set_target_properties(cubind_client PROPERTIES
  OUTPUT_NAME cubind
  EXPORT_NAME client
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${exports})
