add_executable(cubind-cli
  build_command.cc
  clear.cc
  command_line.cc
  compile.cc
  doctor.cc
  explain.cc
  json.cc
  link.cc
  main.cc
  progress.cc
  run.cc
  serve.cc
  stats.cc
  stop.cc
  targets.cc
  warm.cc)
set_target_properties(cubind-cli PROPERTIES OUTPUT_NAME cubind)
target_link_libraries(cubind-cli PRIVATE
  cubind_connection cubind_driver cubind_dropin CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(cubind-cli cubind-daemon cubind-run-helper cubind_dropin_shim)
