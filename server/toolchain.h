#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/file_observer.h"
#include "cubind/v1/cubind.pb.h"
#include "server/toolchain_layout.h"
#include "server/worker_process.h"

namespace cubind {

// One build of the compiler and linker, known by its content, with its idle workers. Thread-safe.
class Toolchain {
 public:
  // Loads the libraries and tries them in a real worker.
  static absl::StatusOr<std::shared_ptr<Toolchain>> Load(const ToolchainLayout& layout);
  explicit Toolchain(const ToolchainLayout& layout);

  const ToolchainLayout& layout() const { return layout_; }
  const v1::ToolchainInfo& info() const { return info_; }
  // As 13000 for 13.0.
  int version() const { return version_; }
  bool makes_pch() const { return makes_pch_; }

  // Whether a library on disk is no longer the one that was identified. Such a toolchain's
  // results must not be stored, since a file overwritten in place changes under its workers.
  bool HasChanged() const;

  // Whether the client's include folders, given by Source.toolkit_markers, hold no other toolkit.
  bool MatchesMarkers(const google::protobuf::RepeatedPtrField<std::string>& markers);
  // The real file behind a "/@toolkit" path, or nothing if that leads out of the toolkit.
  std::optional<std::string> RealHeaderPath(absl::string_view path) const;
  std::string WithRealHeaderPaths(absl::string_view log) const;
  DigestMemo& header_digests() { return header_digests_; }

  absl::StatusOr<std::unique_ptr<WorkerProcess>> TakeWorker();
  void ReturnWorker(std::unique_ptr<WorkerProcess> worker);
  void ForkIdleWorkers(size_t count);
  void EndIdleWorkersBeyond(size_t count);

 private:
  absl::Status Identify();
  absl::Status RunTrial();
  absl::StatusOr<std::shared_ptr<WorkerParent>> LiveParent();

  const ToolchainLayout layout_;
  std::vector<std::pair<std::string, std::optional<FileStamp>>> stamps_;
  v1::ToolchainInfo info_;
  int version_ = 0;
  bool makes_pch_ = false;
  DigestMemo header_digests_;

  absl::Mutex parent_mutex_;
  std::shared_ptr<WorkerParent> parent_ ABSL_GUARDED_BY(parent_mutex_);

  absl::Mutex idle_mutex_;
  std::vector<std::unique_ptr<WorkerProcess>> idle_ ABSL_GUARDED_BY(idle_mutex_);
};

// What changes when any library of the layout does.
std::vector<std::pair<std::string, std::optional<FileStamp>>> StampsOf(
    const ToolchainLayout& layout);

}  // namespace cubind
