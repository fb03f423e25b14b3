cubind_add_test(release_test compatibility_test.cc deposits_test.cc names_test.cc versions_test.cc
  LIBRARIES cubind_folder_cache cubind_local_cache cubind_server_tool cubind_rpc
            nlohmann_json::nlohmann_json)
target_compile_definitions(release_test PRIVATE CUBIND_RELEASE_FILES="${CMAKE_CURRENT_SOURCE_DIR}")
