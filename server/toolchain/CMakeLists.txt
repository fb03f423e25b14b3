add_library(cubind_server_toolchain STATIC
  toolchain.cc toolchain_choice.cc toolchain_set.cc toolkit_headers.cc)
target_link_libraries(cubind_server_toolchain PUBLIC cubind_cache)
