add_library(cubind_server_ahead STATIC change.cc compile_ahead.cc guesswork.cc trails.cc)
target_link_libraries(cubind_server_ahead PUBLIC cubind_server_caller)
