#pragma once

// All that depends on the processor. Another one needs a file like that of x86-64.
#if defined(__x86_64__)
#include "base/processor/x86_64.h"  // IWYU pragma: export
#else
#error "cubind runs on x86-64 alone"
#endif
