cubind_add_fragments(saxpy_fragments NAME Iterate NAMESPACE saxpy SOURCE iterate.cu)
cubind_add_fragments(saxpy_fragments NAME Compute NAMESPACE saxpy SOURCE compute.cu
  PARAMETERS "enum Formula"
  MATRIX [=[{"Formula": ["Saxpy", "Scale", "Multiply"]}]=])
add_example(saxpy)
