cubind_add_test(agent_test compare/same_code_test.cc LIBRARIES cubind_programs)

add_subdirectory(programs)
