extern "C" __global__ void k(int* x) { *x = sizeof(__FILE__); }
