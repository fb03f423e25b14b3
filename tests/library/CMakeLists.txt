cubind_add_fragments(test_fragments NAME Variant NAMESPACE sample SOURCE variant.cu
  PARAMETERS "typename T" "int Tile" "enum Op" MATRIX_FILE variants.json)

cubind_add_test(library_test client_test.cc fixture.cc fragments_test.cc gpu_test.cc
  LIBRARIES cubind::client test_fragments CUDA::cudart_static)
