add_library(cubind_cuda STATIC
  arch.cc
  elf.cc
  handed_library.cc
  kernel_names.cc
  layout_stamps.cc
  library_identity.cc
  options.cc
  toolchain_layout.cc)
target_link_libraries(cubind_cuda PUBLIC cubind_manifest)
