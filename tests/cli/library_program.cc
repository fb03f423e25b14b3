// A user's program, which compiles one kernel twice with libcubind.so.

#include <cubind/cubind.h>

int main() {
  const cubind::Source source("twice.cu", "__global__ void k(int* out) { *out = 7; }");
  for (int i = 0; i < 2; ++i) cubind::Client().Compile(source, "sm_90");
}
