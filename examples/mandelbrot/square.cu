// z * z + c. Each rounding is spelled out, so that the CPU can get the same bits.
extern "C" __device__ float2 advance(float2 z, float2 c) {
  return {fmaf(z.x, z.x, fmaf(-z.y, z.y, c.x)), fmaf(z.x + z.x, z.y, c.y)};
}
