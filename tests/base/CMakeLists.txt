# They are the oracles for base/link/packed_start.h.
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)

cubind_add_test(base_test
  link/packed_start_test.cc
  manifest/digest_memo_test.cc
  manifest/file_observer_test.cc
  os/control_groups_test.cc
  os/random_names_test.cc
  os/writers_test.cc
  values_test.cc
  LIBRARIES cubind_link PkgConfig::LZ4 PkgConfig::ZSTD)
