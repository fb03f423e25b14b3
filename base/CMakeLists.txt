add_library(cubind_base STATIC
  address.cc
  arch.cc
  cache_folder.cc
  credential_files.cc
  digest.cc
  elf.cc
  file.cc
  file_observer.cc
  fragment_kind.cc
  host_lookup.cc
  install_paths.cc
  library_identity.cc
  limits.cc
  manifest.cc
  options.cc
  socket_path.cc
  spawn.cc
  status.cc
  text.cc
  units.cc
  version.cc
  virtual_path.cc)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS CUBIND_VERSION="${PROJECT_VERSION}")
target_include_directories(cubind_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(cubind_base PUBLIC
  absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::span absl::statusor absl::str_format
  absl::strings absl::synchronization absl::time OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})

# Apart, so that clients do not load spdlog.
add_library(cubind_log STATIC log.cc)
target_link_libraries(cubind_log PUBLIC cubind_base PRIVATE spdlog::spdlog)
