#define JOIN(a, b) a##b
#define TEXT(x) #x
#define QUOTED(x) TEXT(x)
__device__ char date[] = QUOTED(JOIN(__DA, TE__));
