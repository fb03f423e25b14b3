namespace {
[[maybe_unused]] __device__ float Saxpy(float a, float x, float y) { return a * x + y; }
[[maybe_unused]] __device__ float Scale(float a, float x, float) { return a * x; }
[[maybe_unused]] __device__ float Multiply(float a, float x, float y) { return a * x * y; }
}  // namespace

// Every variant has this one name.
extern "C" __device__ float compute(float a, float x, float y) {
  return CUBIND_PARAM_Formula(a, x, y);
}
