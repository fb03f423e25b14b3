#pragma once

#include <string>
#include <vector>

#include "cache/lease_board.h"
#include "cache/valkey/valkey_client.h"

namespace cubind {

// Leases as keys that expire.
class ValkeyLeaseBoard : public LeaseBoard {
 public:
  explicit ValkeyLeaseBoard(ValkeyClient& client) : client_(client) {}

  absl::StatusOr<State> Look(const Digest& task_key, const Digest& job_key) override;
  absl::StatusOr<State> Take(const Digest& task_key, const Holder& holder) override;
  void Renew(const std::vector<Holder>& holders) override;
  void Release(const Holder& holder) override;
  void SetVersion(const Digest& task_key, const std::string& version) override;
  absl::StatusOr<std::vector<bool>> AreHeld(const std::vector<Digest>& job_keys) override;
  absl::Duration watch_period() const override { return absl::Milliseconds(10); }

 private:
  ValkeyClient& client_;
};

}  // namespace cubind
