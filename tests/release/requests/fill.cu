__global__ void Fill(int* x) { *x = VALUE; }
