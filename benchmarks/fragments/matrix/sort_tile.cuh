#pragma once

#include <cub/block/block_radix_sort.cuh>

// Each block transforms a tile, sorts it, and stores it through the epilogue.
template <int kItems, typename Transform, typename Epilogue>
__device__ void SortTile(float* values, Transform transform, Epilogue epilogue) {
  using Sort = cub::BlockRadixSort<float, 128, kItems>;
  __shared__ typename Sort::TempStorage storage;
  float* mine = values + (blockIdx.x * 128 + threadIdx.x) * kItems;
  float items[kItems];
  for (int i = 0; i < kItems; ++i) items[i] = transform(mine[i]);
  Sort(storage).Sort(items);
  for (int i = 0; i < kItems; ++i) mine[i] = epilogue(items[i]);
}
