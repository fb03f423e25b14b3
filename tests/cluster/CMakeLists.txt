cubind_add_test(cluster_test
  deposit_test.cc peers.cc rejection_test.cc replicas_test.cc security_test.cc shared_cache_test.cc
  shortage_test.cc valkey_test.cc
  LIBRARIES cubind_valkey gRPC::grpc++)
cubind_add_test(shared_folder_test layer_faults_test.cc shared_folder_test.cc
  LIBRARIES nlohmann_json::nlohmann_json)
