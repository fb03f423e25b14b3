cubind_add_test(client_test
  header_property_test.cc headers_test.cc inputs_test.cc own_daemon_test.cc paths_test.cc
  remote_test.cc)

cubind_add_test(succession_test succession_test.cc)
add_executable(earlier_daemon earlier_daemon.cc)
target_link_libraries(earlier_daemon PRIVATE cubind_base cubind_rpc)
add_dependencies(succession_test earlier_daemon)
target_compile_definitions(succession_test PRIVATE
  CUBIND_EARLIER_DAEMON="$<TARGET_FILE:earlier_daemon>")
