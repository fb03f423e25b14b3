// A CUB block reduction that leaves its operator to another fragment.
#include <cub/block/block_reduce.cuh>

extern "C" __device__ float combine(float a, float b);

extern "C" __global__ void reduce(const float* values, float* totals) {
  using Reduce = cub::BlockReduce<float, 256>;
  __shared__ Reduce::TempStorage storage;
  const float value = values[blockIdx.x * 256 + threadIdx.x];
  const float total = Reduce(storage).Reduce(value, [](float a, float b) { return combine(a, b); });
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}
