#include <factor.h>

extern "C" __global__ void scale(CUBIND_PARAM_T* value) { *value = *value * FACTOR + OFFSET; }
