extern "C" __global__ void greet(char* text) { text[threadIdx.x] = "Hello, GPU!"[threadIdx.x]; }
