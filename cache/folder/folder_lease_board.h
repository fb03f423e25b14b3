#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/os/mount_guard.h"
#include "cache/folder/folder_files.h"
#include "cache/lease_board.h"

namespace cubind {

// Leases as files, whose holders keep changing them. One has lapsed when this host has seen it
// unchanged for a lifetime, so no two clocks are ever compared. A folder whose files cannot be
// moved has none, since they could be neither renewed nor released.
class FolderLeaseBoard : public LeaseBoard {
 public:
  // `guard` must outlive this. `complain` hears why the folder cannot be used. A miss meets that
  // here while its client still listens, and uploads only afterwards.
  FolderLeaseBoard(FolderFiles files, MountGuard& guard,
                   std::function<void(absl::Status)> complain = nullptr)
      : files_(std::move(files)), guard_(guard), complain_(std::move(complain)) {}

  absl::StatusOr<State> Look(const Digest& task_key, const Digest& job_key) override;
  absl::StatusOr<State> Take(const Digest& task_key, const Holder& holder) override;
  void Renew(const std::vector<Holder>& holders) override;
  void Release(const Holder& holder) override;
  void SetVersion(const Digest& task_key, const std::string& version) override;
  absl::StatusOr<std::vector<bool>> AreHeld(const std::vector<Digest>& job_keys) override;
  absl::Duration watch_period() const override { return absl::Milliseconds(25); }

 private:
  struct Seen {
    std::string text;
    std::chrono::steady_clock::time_point since;
  };

  absl::Status CheckUsable();
  // Notes that the job's lease was just read with that text.
  bool IsLive(const Digest& job_key, const absl::StatusOr<std::string>& text);
  absl::StatusOr<std::string> VersionOf(const Digest& task_key);
  absl::StatusOr<std::string> TextOf(const Digest& job_key);

  const FolderFiles files_;
  MountGuard& guard_;
  const std::function<void(absl::Status)> complain_;
  std::atomic<uint64_t> renewals_ = 0;
  // Keeps a renewal from putting a lease back that is being released.
  absl::Mutex renewal_mutex_;
  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, Seen> seen_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
