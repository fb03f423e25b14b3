// The inner loop calls another fragment at every step, so its speed depends on inlining.
extern "C" __device__ float2 advance(float2 z, float2 c);

// Counts, for each pixel, the steps before its point leaves the circle of radius 2.
extern "C" __global__ void escape(int* counts, int width, int height, int max_steps) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= width || row >= height) return;

  const float scale = 3.0f / width;
  const float2 c = {fmaf(column, scale, -2.2f), fmaf(row - height / 2, scale, 0.0f)};
  float2 z = {0, 0};
  int steps = 0;
  for (; steps < max_steps && fmaf(z.x, z.x, z.y * z.y) <= 4.0f; ++steps) z = advance(z, c);
  counts[row * width + column] = steps;
}
