#pragma once

#include <optional>

#include "client/wire/run.h"

namespace cubind::shim {

// What `cubind run` said. It is read as the shim is loaded, since a program may clear its
// environment.
struct ThisRun {
  static const ThisRun& Get();

  std::optional<SocketAddress> agent;
  // The process whose end brings the summary, or 0 if none was asked for.
  pid_t summary_process = 0;
};

}  // namespace cubind::shim
