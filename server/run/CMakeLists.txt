add_library(cubind_server_run STATIC
  scheduler.cc spare_cores.cc worker_parent.cc worker_pool.cc worker_process.cc workers.cc)
target_link_libraries(cubind_server_run PUBLIC cubind_server_pch)
