cubind_add_test(cache_test folder/folder_store_test.cc local/local_store_test.cc pack/pack_test.cc
  errands_test.cc tier_test.cc
  LIBRARIES cubind_layers)
