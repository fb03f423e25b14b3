add_library(cubind_driver STATIC driver/driver_api.cc driver/process_claim.cc)
target_link_libraries(cubind_driver PUBLIC cubind_plain cubind_cuda_headers)

# It goes into other people's programs, and so needs the standard library alone: -z defs holds it
# to that. gRPC and the rest are in cubind-agent. local/ builds in the program's own process.
file(GLOB sources CONFIGURE_DEPENDS *.cc local/*.cc)
add_library(cubind_client SHARED ${sources})
add_library(cubind::client ALIAS cubind_client)
target_include_directories(cubind_client PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include> $<INSTALL_INTERFACE:include>)
target_compile_features(cubind_client INTERFACE cxx_std_17)
target_link_libraries(cubind_client PRIVATE cubind_driver cubind_link cubind_wire)
add_dependencies(cubind_client cubind-daemon cubind-agent)

# Its handlers for fork and exit outlive every client, so the library is never unloaded.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(cubind_client PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
  ${CUBIND_NO_UNDEFINED})
set_target_properties(cubind_client PROPERTIES
  OUTPUT_NAME cubind
  EXPORT_NAME client
  # Raise it when a program that was built earlier would no longer run.
  SOVERSION 1
  LINK_DEPENDS ${exports})
