#pragma once

#include <functional>
#include <string>

namespace cubind::benchmarks {

// Connects to ServeBareCalls. The function makes one call, which returns 16 KiB.
std::function<void()> ConnectBare(const std::string& socket);

}  // namespace cubind::benchmarks
