#pragma once

#include "client/agent/guest.h"
#include "client/agent/host_first.h"
#include "client/agent/summary.h"
#include "client/wire/compiler_messages.h"

namespace cubind::agent {

// Answers guests. Thread-safe. It leaves threads behind, so it must never be destroyed.
class Agent {
 public:
  explicit Agent(RunOfAgent run) : summary_(std::move(run)) {}

  // Holds the conversation in a thread of its own.
  void Welcome(UniqueFd socket);

  HostFirst& service() { return service_; }
  Summary& summary() { return summary_; }

 private:
  void Converse(Guest& guest);
  void Answer(CompilerCall call, Guest& guest);
  absl::StatusOr<CompilerReply> Serve(CompilerCall call, const std::string& name, const char* tool);

  const Settings settings_ = Settings::FromEnvironment();
  HostFirst service_{settings_};
  Summary summary_;
};

}  // namespace cubind::agent
