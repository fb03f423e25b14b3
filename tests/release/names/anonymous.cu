#include "value.cuh"

namespace {
__global__ void k(int* x) { *x = VALUE; }
}  // namespace
