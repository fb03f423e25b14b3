extern "C" __global__ void k(int* x) { assert(*x); }
