add_executable(first_kernel first_kernel.cc)
target_link_libraries(first_kernel PRIVATE cubind_cuda_headers ${CMAKE_DL_LIBS})

add_library(first_kernel_client MODULE first_kernel_client.cc)
target_link_libraries(first_kernel_client PRIVATE cubind::client)
set_target_properties(first_kernel_client PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(service_benchmark bare_call.cc harness.cc hits.cc main.cc misses.cc scale.cc)
target_link_libraries(service_benchmark PRIVATE
  cubind_local_cache cubind_server_tool cubind_rpc cubind_test_support)
add_dependencies(service_benchmark first_kernel first_kernel_client)
