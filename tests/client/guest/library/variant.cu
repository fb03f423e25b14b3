// Shows the values that it was built with as constants in the PTX.
#include <cstdint>

static_assert(sizeof(CUBIND_PARAM_Sum) == CUBIND_PARAM_SumBytes);

enum { Add = 100000, Max = 200000 };

extern "C" __device__ const char name[] = CUBIND_FRAGMENT_NAME;

extern "C" __global__ void describe(int* out) {
  *out = CUBIND_PARAM_Op + 1000 * sizeof(CUBIND_PARAM_T) + CUBIND_PARAM_Tile;
}
