add_library(cubind_run_command STATIC command_line.cc miss_watch.cc module.cc run.cc)
target_link_libraries(cubind_run_command PUBLIC cubind_launch CLI11::CLI11)

add_library(cubind_commands MODULE
  build_command.cc
  clear.cc
  compile.cc
  doctor.cc
  driver.cc
  entry_filter.cc
  explain.cc
  export.cc
  import.cc
  json.cc
  link.cc
  list.cc
  load_grpc.cc
  main.cc
  progress.cc
  remove.cc
  serve.cc
  show.cc
  stats.cc
  stop.cc
  targets.cc
  warm.cc)
target_link_libraries(cubind_commands PRIVATE
  cubind_calls cubind_driver cubind_run_command nlohmann_json::nlohmann_json)
file(GLOB tools CONFIGURE_DEPENDS
  ../client/agent/tools/*.cc ../client/guest/python/frameworks/*/*.py)
list(TRANSFORM tools REPLACE "^.*/(.*)[.][a-z]+$" "\"\\1\"")
list(REMOVE_DUPLICATES tools)
list(JOIN tools "," tools)
target_compile_definitions(cubind_commands PRIVATE CUBIND_TOOL_NAMES=${tools})
target_link_options(cubind_commands PRIVATE LINKER:-Bsymbolic ${CUBIND_NO_UNDEFINED})
set_target_properties(cubind_commands PROPERTIES
  OUTPUT_NAME cubind-commands
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cubind)

add_executable(cubind-cli front.cc)
add_dependencies(cubind-cli cubind_commands cubind_grpc_module)
target_link_libraries(cubind-cli PRIVATE cubind_run_command)
set_target_properties(cubind-cli PROPERTIES OUTPUT_NAME cubind)
add_dependencies(cubind-cli cubind-daemon cubind-agent cubind-run-tool cubind_shim
                 cubind_library_watch)
