cubind_add_test(base_test manifest/digest_memo_test.cc manifest/file_observer_test.cc values_test.cc)
