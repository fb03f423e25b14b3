#pragma once

#include <cstdint>

#include "server/tool/tool.h"

namespace cubind {

// Compiles one source.
const Tool& NvrtcTool();

// A seed for the compiler that follows from the key of a task.
uint32_t SeedOfKey(const Digest& key);

}  // namespace cubind
