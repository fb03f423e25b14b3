cubind_add_fragments(composition_fragments NAME Transform NAMESPACE composition SOURCE transform.cu
  PARAMETERS "typename T"
  MATRIX [=[{"T": ["float", "double"]}]=])
cubind_add_fragments(composition_fragments NAME Clamp NAMESPACE composition SOURCE clamp.cu
  PARAMETERS "typename T"
  MATRIX_FILE clamp.json)
add_example(composition)
