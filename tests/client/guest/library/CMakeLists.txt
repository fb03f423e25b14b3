cubind_add_fragments(test_fragments NAME Variant NAMESPACE sample SOURCE variant.cu
  PARAMETERS "typename T" "int Tile" "enum Op" MATRIX_FILE variants.json)
cubind_add_headers(test_fragments NAME Headers NAMESPACE sample FOLDER headers PATTERNS *.cuh)

# The first two have tests that need a process that has made no request, which client_test.cc ends.
cubind_add_test(library_test
  in_process_test.cc
  agent_test.cc
  binary_test.cc
  client_test.cc
  fixture.cc
  fragments_test.cc
  gpu_test.cc
  headers_test.cc
  launch_test.cc
  LIBRARIES cubind::client cubind_prebuilt_fragments test_fragments CUDA::cudart_static)
