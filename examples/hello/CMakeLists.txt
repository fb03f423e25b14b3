cubind_add_fragments(hello_fragments NAME Greet NAMESPACE hello SOURCE greet.cu)
add_example(hello)
