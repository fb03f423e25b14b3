// The device function that the link tests' kernel calls, for nvcc to build in each of its forms.
extern "C" __device__ float op(float x) { return 2 * x; }
