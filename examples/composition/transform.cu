using T = CUBIND_PARAM_T;

// The first comes from the library's user at run time, and the second from clamp.cu.
extern "C" __device__ T apply(T x);
extern "C" __device__ T finish(T value, T limit);

extern "C" __global__ void transform(T* values, int n, T limit) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] = finish(apply(values[i]), limit);
}
