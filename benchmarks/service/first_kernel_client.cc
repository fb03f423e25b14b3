// What first_kernel loads in place of NVRTC.

#include "cubind/cubind.h"

extern "C" __attribute__((visibility("default"))) size_t CompileWithCubind(const char* source) {
  static const cubind::Client client({.in_process = cubind::InProcess::kNever});
  return client.Compile(cubind::Source("saxpy.cu", source), "sm_90").data().size();
}
