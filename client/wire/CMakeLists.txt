add_library(cubind_wire STATIC agent_line.cc file_access.cc settings.cc summary_gate.cc)
target_include_directories(cubind_wire PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(cubind_wire PUBLIC cubind_plain)
set_target_properties(cubind_wire PROPERTIES UNITY_BUILD OFF)
