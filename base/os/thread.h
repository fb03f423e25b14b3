#pragma once

#include <system_error>
#include <thread>
#include <utility>

#include "absl/status/status.h"

namespace cubind {

// Runs `work` in a thread that nobody joins. A container's limit on processes counts threads too.
template <typename Work>
absl::Status StartDetachedThread(Work work) {
  try {
    std::thread(std::move(work)).detach();
    return absl::OkStatus();
  } catch (const std::system_error&) {
    return absl::ResourceExhaustedError("cannot start a thread");
  }
}

}  // namespace cubind
