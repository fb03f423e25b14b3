add_library(cubind_server_caller STATIC
  caller.cc
  caller_blobs.cc
  caller_files.cc
  client_job.cc
  job_files.cc
  job_inputs.cc
  known_files.cc
  mailbox.cc
  manifest_recorder.cc
  path_terms.cc
  peer.cc
  real_paths.cc
  toolkit_files.cc)
target_link_libraries(cubind_server_caller PUBLIC cubind_server_tool)
