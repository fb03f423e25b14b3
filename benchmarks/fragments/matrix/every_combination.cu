// All 64 kernels in one unit, which parses CUB only once.
#include "sort_tile.cuh"
#include "transforms.cuh"

template <int kItems, typename Transform, typename Epilogue>
__global__ void SortTiles(float* values) {
  SortTile<kItems>(values, Transform(), Epilogue());
}

#define ONE(items, transform, epilogue) \
  template __global__ void SortTiles<items, transform, epilogue>(float*);
#define FOUR(i, t) ONE(i, t, Keep) ONE(i, t, Rectify) ONE(i, t, Squash) ONE(i, t, Gelu)
#define SIXTEEN(i) FOUR(i, Square) FOUR(i, Sine) FOUR(i, Logarithm) FOUR(i, Gaussian)

SIXTEEN(2)
SIXTEEN(4)
SIXTEEN(8)
SIXTEEN(16)
