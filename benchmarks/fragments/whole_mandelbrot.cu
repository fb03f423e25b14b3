// The Mandelbrot example's two fragments as one unit, launched in the usual way.
#include "escape.cu"
#include "square.cu"

void LaunchWholeMandelbrot(dim3 grid, dim3 block, int* counts, int side, int max_steps) {
  escape<<<grid, block>>>(counts, side, side, max_steps);
}
