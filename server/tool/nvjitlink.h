#pragma once

#include "server/tool/tool.h"

namespace cubind {

// Links fragments. Those that are source become jobs of NVRTC's first.
const Tool& NvJitLinkTool();

}  // namespace cubind
