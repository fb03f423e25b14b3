cubind_add_proto(cubind_worker_messages ${CMAKE_CURRENT_SOURCE_DIR} protocol.proto)
target_link_libraries(cubind_worker_messages PUBLIC cubind_messages)

add_library(cubind_worker_channel STATIC channel.cc)
target_link_libraries(cubind_worker_channel PUBLIC cubind_base cubind_worker_messages)

add_library(cubind_worker_parts STATIC sandbox.cc)
target_link_libraries(cubind_worker_parts PUBLIC cubind_worker_channel PRIVATE PkgConfig::SECCOMP)

add_executable(cubind-worker
  compiler.cc interpose.cc job_clock.cc linker.cc main.cc source_warnings.cc virtual_disk.cc
  warm_pages.cc)
# It defines functions of libc, and so must see their declarations its own way.
set_source_files_properties(interpose.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(cubind-worker PRIVATE cubind_link cubind_worker_parts)
set_target_properties(cubind-worker PROPERTIES
  ENABLE_EXPORTS ON
  RUNTIME_OUTPUT_DIRECTORY ${CUBIND_LIBEXEC_DIRECTORY})
