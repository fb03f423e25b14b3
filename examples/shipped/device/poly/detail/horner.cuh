#pragma once

#include "../traits.cuh"

namespace poly {

template <int kDegree, typename T>
__device__ T Horner(T x) {
  Wide<T> sum = 1;
  for (int i = 0; i < kDegree; ++i) sum = sum * x + 1;
  return static_cast<T>(sum);
}

}  // namespace poly
