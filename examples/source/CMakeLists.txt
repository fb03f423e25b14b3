add_example(source)
