cubind_add_test(cluster_test
  peers.cc replicas_test.cc security_test.cc shared_cache_test.cc valkey_test.cc
  LIBRARIES cubind_shared_cache gRPC::grpc++)
