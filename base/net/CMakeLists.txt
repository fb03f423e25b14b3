add_library(cubind_net STATIC
  address.cc
  bucket_variables.cc
  credential_files.cc
  host_lookup.cc
  listening_socket.cc
  socket_path.cc)
target_link_libraries(cubind_net PUBLIC cubind_os)
