if(CUBIND_SANITIZE MATCHES thread)
  target_sources(cubind_values PRIVATE abseil_locks.cc)
  cubind_add_test(sanitizer_test abseil_locks_test.cc)
endif()
