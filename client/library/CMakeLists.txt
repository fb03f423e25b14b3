add_library(cubind_driver STATIC driver.cc driver_api.cc process_claim.cc)
target_link_libraries(cubind_driver PUBLIC cubind_base cubind_cuda_headers)

add_library(cubind_client SHARED
  binary.cc
  build_request.cc
  client.cc
  errors.cc
  fragment_set.cc
  loaded_kernel.cc
  loaded_module.cc
  module_cache.cc
  program.cc
  request_pool.cc)
add_library(cubind::client ALIAS cubind_client)
target_include_directories(cubind_client PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include> $<INSTALL_INTERFACE:include>)
target_compile_features(cubind_client INTERFACE cxx_std_17)
target_link_libraries(cubind_client PRIVATE cubind_connection cubind_driver)
add_dependencies(cubind_client cubind-daemon)

# gRPC's threads outlive every client, so the library is never unloaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(cubind_client PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(cubind_client PROPERTIES
  OUTPUT_NAME cubind
  EXPORT_NAME client
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${exports})
