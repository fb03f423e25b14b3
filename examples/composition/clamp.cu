using T = CUBIND_PARAM_T;

extern "C" __device__ T finish(T value, T limit) { return CUBIND_PARAM_Min(value, limit); }
