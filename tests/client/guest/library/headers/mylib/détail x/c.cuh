#include "../b.cuh"
#include "../empty.cuh"
#include "./../../mylib/b.cuh"
#define C 30
