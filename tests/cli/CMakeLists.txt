cubind_add_test(cli_test command_test.cc doctor_test.cc
  LIBRARIES cubind_prebuilt_fragments nlohmann_json::nlohmann_json)
cubind_add_test(cache_commands_test entries_test.cc keys_test.cc packs_test.cc run_test.cc
  LIBRARIES nlohmann_json::nlohmann_json)
add_executable(library_program library_program.cc)
target_link_libraries(library_program PRIVATE cubind::client)
add_dependencies(cache_commands_test dropin_conformance library_program)
target_compile_definitions(cache_commands_test PRIVATE
  CUBIND_CONFORMANCE="$<TARGET_FILE:dropin_conformance>"
  CUBIND_RELEASE_FILES="${PROJECT_SOURCE_DIR}/tests/release"
  CUBIND_LIBRARY_PROGRAM="$<TARGET_FILE:library_program>")
