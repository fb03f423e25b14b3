add_example(autotune)
