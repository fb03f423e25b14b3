# One link, for the worker and for libcubind.so. As in base/plain, nothing here may need more than
# the standard library.
add_library(cubind_link STATIC
  container.cc
  link_inputs.cc
  link_library.cc
  packed_start.cc
  zstd_entropy.cc)
target_link_libraries(cubind_link PUBLIC cubind_plain cubind_cuda_headers)
