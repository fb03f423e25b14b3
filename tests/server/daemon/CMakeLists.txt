cubind_add_test(daemon_test machine_test.cc ${PROJECT_SOURCE_DIR}/server/daemon/machine.cc)
