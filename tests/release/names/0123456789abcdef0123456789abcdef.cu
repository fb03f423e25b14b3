namespace {
__device__ int count;
}  // namespace
extern "C" __global__ void k(int* x) { *x = count++; }
