#include <scale.cuh>

template <typename T>
__global__ void Scale(T* x) {
  *x *= SCALE;
}
