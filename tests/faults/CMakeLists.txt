cubind_add_test(faults_test crowd_test.cc disk_test.cc input_test.cc kill_test.cc limits_test.cc
  LIBRARIES cubind_prebuilt_fragments)
