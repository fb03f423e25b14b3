add_library(cubind_valkey STATIC
  shared_valkey.cc
  valkey_client.cc
  valkey_connection.cc
  valkey_lease_board.cc
  valkey_store.cc
  valkey_url.cc)
target_link_libraries(cubind_valkey PUBLIC cubind_cache PRIVATE OpenSSL::SSL PkgConfig::HIREDIS)
