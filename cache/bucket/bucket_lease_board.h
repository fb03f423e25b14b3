#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "cache/bucket/bucket_client.h"
#include "cache/lease_board.h"

namespace cubind {

// Leases as objects that hold a token, which their holders keep writing anew. One has lapsed by the
// store's own clock. Conditional writes make a lease one host's; in a store without them, two that
// ask in the same moment may both get it. Releasing empties the object, so nothing is deleted.
class BucketLeaseBoard : public LeaseBoard {
 public:
  // `client` must outlive this.
  explicit BucketLeaseBoard(BucketClient& client) : client_(client) {}

  absl::StatusOr<State> Look(const Digest& task_key, const Digest& job_key) override;
  absl::StatusOr<State> Take(const Digest& task_key, const Holder& holder) override;
  void Renew(const std::vector<Holder>& holders) override;
  void Release(const Holder& holder) override;
  void SetVersion(const Digest& task_key, const std::string& version) override;
  absl::StatusOr<std::vector<bool>> AreHeld(const std::vector<Digest>& job_keys) override;
  absl::Duration watch_period() const override { return absl::Milliseconds(100); }

 private:
  using Urgency = BucketClient::Urgency;

  // What is not there has no body and no tag.
  absl::StatusOr<ObjectReply> Read(char kind, const Digest& key,
                                   Urgency urgency = Urgency::kAwaited);
  // Only if the lease still has that tag, or without one, if there is none. Else ABORTED.
  absl::Status Write(const Digest& job_key, const std::string& text, const std::string& etag,
                     Urgency urgency);
  absl::Status WriteIfHeld(const Holder& holder, const std::string& text, Urgency urgency);

  BucketClient& client_;
  std::atomic<bool> has_conditions_ = true;
};

}  // namespace cubind
