#pragma once

#include <cstdint>

#include "server/tool/tool.h"

namespace cubind {

// Compiles one source.
const Tool& NvrtcTool();

// The seed that the compiler is given, or 0 if the options have their own.
uint32_t RandomSeedOf(const Job& job);

}  // namespace cubind
