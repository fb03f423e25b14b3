#include "sort_tile.cuh"

extern "C" __device__ float transform(float x);
extern "C" __device__ float epilogue(float x);

extern "C" __global__ void sort_tiles(float* values) {
  SortTile<CUBIND_PARAM_Items>(
      values, [](float x) { return transform(x); }, [](float x) { return epilogue(x); });
}
