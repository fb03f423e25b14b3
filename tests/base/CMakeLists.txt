cubind_add_test(base_test values_test.cc)
