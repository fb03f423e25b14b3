add_library(cubind_base STATIC
  arch.cc
  digest.cc
  file.cc
  fragment_kind.cc
  install_paths.cc
  library_identity.cc
  options.cc
  status.cc
  text.cc)
target_include_directories(cubind_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubind_base PUBLIC
  absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::span absl::statusor absl::str_format
  absl::strings absl::synchronization absl::time OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
