cubind_add_test(client_test
  header_property_test.cc headers_test.cc own_daemon_test.cc remote_test.cc)
