cubind_add_test(cli_test command_test.cc
  LIBRARIES cubind_prebuilt_fragments nlohmann_json::nlohmann_json)
