#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "base/os/mount_guard.h"
#include "cache/folder/folder_files.h"
#include "cache/store.h"

namespace cubind {

// The store that hosts share through a folder: a file for each record, renamed into place, and no
// lock. A file's time is that of its last use. Whichever host has written enough evicts for all.
class FolderStore : public Store {
 public:
  // Touches no file yet. `guard` must outlive this.
  FolderStore(FolderFiles files, uint64_t size_limit, MountGuard& guard);

  absl::StatusOr<std::string> Get(Table table, const Digest& key) override;
  absl::StatusOr<std::string> Peek(Table table, const Digest& key) override;
  bool evicts_by_use() const override { return true; }
  void Touch(Table table, const Digest& key) override;
  absl::Status Put(absl::Span<const Record> records) override;
  absl::Status health() override { return guard_.health(); }
  absl::Status complaint() override;
  // Makes it the complaint for a while.
  void Complain(absl::Status status);
  uint64_t failures() const override { return failures_; }

  // Fails with PERMISSION_DENIED if the folder can be read but not written.
  absl::Status Check() override;
  absl::StatusOr<std::vector<EntryUse>> ListEntries() override;
  absl::Status RemoveEntry(const Digest& key) override;
  absl::Status RemoveAll() override;

 private:
  absl::StatusOr<std::string> Read(Table table, const Digest& key, bool touch);
  void EvictAfter(uint64_t written);

  const FolderFiles files_;
  const uint64_t size_limit_;
  MountGuard& guard_;
  std::atomic<uint64_t> failures_ = 0;
  std::atomic<uint64_t> written_;
  absl::Mutex mutex_;
  absl::Status complaint_ ABSL_GUARDED_BY(mutex_);
  absl::Time complaint_time_ ABSL_GUARDED_BY(mutex_);
  // The sweeps that have been asked for, and that no thread has finished.
  const std::shared_ptr<std::atomic<int>> sweeps_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace cubind
