#pragma once

#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "absl/base/call_once.h"
#include "client/agent/watched_service.h"

namespace cubind::agent {

// The service of a run. Where a server is named, the user's own daemon is asked for a hit first,
// and keeps the deposits that the server does not take. An outage of one leaves the other in use.
// The functions are WatchedService's, and so is the rule that it must never be destroyed.
class HostFirst {
 public:
  explicit HostFirst(const Settings& settings)
      : names_server_(!settings.server.empty()), named_(settings), host_(OnHost(settings)) {}

  void Wake();
  absl::StatusOr<v1::Result> Build(BuildSpec spec, std::string library);
  absl::StatusOr<Found> FindOrMake(const DepositSpec& spec, WatchedService::Make make);
  void Reject(const std::vector<std::string>& receipts);

 private:
  // Whether `host_` is in use beside a server.
  bool AsksHost();
  void NoteFromHost(const std::string& receipt);

  const bool names_server_;
  WatchedService named_;
  WatchedService host_;
  absl::once_flag first_look_;
  std::atomic<bool> host_has_results_ = false;
  absl::Mutex mutex_;
  std::set<std::string> receipts_of_host_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind::agent
