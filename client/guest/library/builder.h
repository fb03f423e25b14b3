#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "client/guest/library/agent_session.h"
#include "client/guest/library/local/local_builder.h"
#include "client/wire/order.h"
#include "cubind/client.h"

namespace cubind {

// Has one Client's programs built, by the service or else in this process. Thread-safe.
class Builder {
 public:
  // `library_folders` are where the program would get NVRTC from.
  Builder(const ClientOptions& options, const std::vector<std::string>& library_folders);

  // A result for each target. Throws kBuildFailed, with the log, for code that does not build.
  std::vector<Built> Build(const Order& order, const Work& work);

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Built> BuildAnywhere(const Order& order, const Work& work);
  bool MayFallBack() const;

  const Settings settings_;
  const InProcess in_process_;
  AgentSession service_;
  LocalBuilder local_;
  std::atomic<Clock::time_point> fallen_back_until_ = Clock::time_point::min();
};

}  // namespace cubind
