#pragma once

#include "server/tool/tool.h"

namespace cubind {

// Work that only a client can do, such as a call of nvcc. Its results are deposits.
const Tool& DepositedTool();

}  // namespace cubind
