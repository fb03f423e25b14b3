#include "transforms.cuh"

extern "C" __device__ float CUBIND_PARAM_Symbol(float x) { return CUBIND_PARAM_Function()(x); }
