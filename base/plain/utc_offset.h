#pragma once

#include <cstdint>
#include <ctime>

namespace cubind {

// This process's time zone, in seconds east of UTC. It is from the C library, as NVRTC has it.
inline int32_t UtcOffset() {
  tzset();
  const time_t now = time(nullptr);
  tm local{};
  return localtime_r(&now, &local) == nullptr ? 0 : static_cast<int32_t>(local.tm_gmtoff);
}

}  // namespace cubind
