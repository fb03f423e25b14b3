#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/agent/guest.h"
#include "client/agent/host_first.h"
#include "client/agent/summary.h"
#include "client/wire/deposit_messages.h"
#include "client/wire/tool_messages.h"

namespace cubind::agent {

// Work that a guest does by itself, and whose result is deposited for others.
class GuestWork {
 public:
  virtual ~GuestWork() = default;

  virtual const v1::DepositRequest& request() const = 0;
  // As cubind::Look. It may be called from another thread, also after the conversation has ended.
  virtual FileState Look(const std::string& path, bool read) = 0;

  // Has the guest do the work. CANCELLED says nothing of it, as when the guest has died.
  virtual absl::StatusOr<Made> Make(Guest& guest, const std::function<void()>& on_pause) = 0;
  // The frame that gives the guest a result that was found.
  virtual absl::StatusOr<std::string> Serve(const NamedFiles& files) = 0;
  // For --verify, after Serve: has the guest do the work, and compares the two.
  virtual absl::StatusOr<Comparison> Compare(Guest& guest, const NamedFiles& files) = 0;
};

// The two kinds: a runner's call of a tool, and work that a framework does in its own process. Each
// fails with the reason if the guest must go on by itself.
using Described = absl::StatusOr<std::shared_ptr<GuestWork>>;
Described WorkOf(ToolCall call, const Settings& settings);
Described WorkOf(const DepositQuery& query, const Settings& settings);

// Whether the process is at a framework's work, whose deposit will hold what `program` makes.
bool IsPartOfDeposit(pid_t process, const std::string& program);

// Finds the result for the guest, or else has it made and deposits it, and counts the call.
void Exchange(const Described& work, const std::string& tool, Guest& guest, HostFirst& service,
              Summary& summary);

}  // namespace cubind::agent
