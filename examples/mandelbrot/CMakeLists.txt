cubind_add_fragments(mandelbrot_fragments NAME Escape NAMESPACE mandelbrot SOURCE escape.cu)
cubind_add_fragments(mandelbrot_fragments NAME Square NAMESPACE mandelbrot SOURCE square.cu)
add_example(mandelbrot)
