cubind_add_test(wire_test messages_test.cc)
