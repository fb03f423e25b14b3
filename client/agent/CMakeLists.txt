# Apart, so that `cubind run` loads neither protobuf nor OpenSSL.
add_library(cubind_launch STATIC launch.cc)
target_link_libraries(cubind_launch PUBLIC cubind_base cubind_wire)

file(GLOB tools CONFIGURE_DEPENDS tools/*.cc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tools})
set(known "")
foreach(tool IN LISTS tools)
  file(STRINGS ${tool} lines REGEX "^CUBIND_TOOL\\(")
  list(TRANSFORM lines REPLACE "CUBIND_TOOL(.*)" "KNOWN_TOOL\\1\n")
  string(APPEND known ${lines})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/known_tools.inc CONTENT "${known}" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS compare/*.cc programs/*.cc)
add_library(cubind_programs STATIC ${sources} ${tools})
target_link_libraries(cubind_programs PUBLIC cubind_connection)

add_executable(cubind-agent
  agent.cc compiler_job.cc exchange.cc framework_deposit.cc framework_view.cc guest.cc
  host_first.cc last_uploads.cc library_builds.cc main.cc memory_turn.cc process_watch.cc report.cc
  report_file.cc summary.cc tool_deposit.cc tuning_turn.cc watched_service.cc)
target_link_libraries(cubind-agent PRIVATE
  cubind_cuda_headers cubind_programs nlohmann_json::nlohmann_json)
set_target_properties(cubind-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
