#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/digest.h"

namespace cubind {

// Where the daemons that share a store post their leases. Every call returns within a bounded time.
// Thread-safe.
class LeaseBoard {
 public:
  // A lease that is not renewed for this long has lapsed.
  static constexpr std::chrono::milliseconds kLifetime{5'000};

  struct Holder {
    Digest job_key;
    std::string token;
  };
  struct State {
    // The task's, as SetVersion last left it.
    std::string version;
    bool is_held = false;
  };

  virtual ~LeaseBoard() = default;

  virtual absl::StatusOr<State> Look(const Digest& task_key, const Digest& job_key) = 0;
  // Takes the lease unless another holds it, and then reads the version.
  virtual absl::StatusOr<State> Take(const Digest& task_key, const Holder& holder) = 0;
  // These two leave a lease alone that has passed to another.
  virtual void Renew(const std::vector<Holder>& holders) = 0;
  virtual void Release(const Holder& holder) = 0;
  virtual void SetVersion(const Digest& task_key, const std::string& version) = 0;

  virtual absl::StatusOr<std::vector<bool>> AreHeld(const std::vector<Digest>& job_keys) = 0;
  // How often that may be asked.
  virtual absl::Duration watch_period() const = 0;
};

}  // namespace cubind
