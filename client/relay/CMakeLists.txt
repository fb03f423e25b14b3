add_executable(cubind-relay main.cc relayed_build.cc)
target_include_directories(cubind-relay PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(cubind-relay PRIVATE cubind_connection)
set_target_properties(cubind-relay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
