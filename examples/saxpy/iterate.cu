// Another fragment defines this. Link-time optimisation inlines it.
extern "C" __device__ float compute(float a, float x, float y);

extern "C" __global__ void iterate(float a, const float* x, float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    y[i] = compute(a, x[i], y[i]);
  }
}
