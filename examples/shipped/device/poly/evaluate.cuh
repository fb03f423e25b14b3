#pragma once

#include <cassert>

#include "detail/horner.cuh"
#include "traits.cuh"

namespace poly {

template <typename T, int kDegree>
__global__ void EvaluateAll(T* values, int n) {
  assert(n >= 0);
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] = Horner<kDegree>(values[i]);
}

}  // namespace poly
