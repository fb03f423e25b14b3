cubind_add_test(release_test compatibility_test.cc LIBRARIES cubind_cache)
target_compile_definitions(release_test PRIVATE CUBIND_RELEASE_FILES="${CMAKE_CURRENT_SOURCE_DIR}")
