#pragma once

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/file_observer.h"
#include "server/caller.h"
#include "server/job.h"
#include "server/worker_process.h"

namespace cubind {

// Everything that one job reads, and the record of it.
class JobFiles {
 public:
  // One look-up, and what it found.
  struct Step {
    v1::Probe probe;
    FileKind kind = FileKind::kMissing;
    uint64_t inode = 0;
    std::optional<Digest> digest;
  };

  JobFiles(const Job& job, Caller& caller, const Limits& limits)
      : job_(job), caller_(caller), limits_(limits), toolkit_(job.toolchain->header_digests()) {}

  // The source and its in-memory headers, or the link's fragments. Valid while this is.
  absl::StatusOr<std::vector<absl::string_view>> FetchInputs();

  // Answers one of the compiler's look-ups, from the client's files or the toolkit's.
  absl::StatusOr<FileAnswer> Answer(const v1::Probe& probe);

  // ---- For precompiled headers ----

  // A new record, with the inputs that this one has fetched. `job` may have another name and
  // source. Such a stand-in has no file of its name.
  JobFiles CopyFor(const Job& job) const;
  // From now on, adds each look-up to `steps`, but for that of the program's own name.
  void Trace(std::vector<Step>& steps) { steps_ = &steps; }
  // Makes and records another compile's look-ups. Returns whether they all find the same.
  bool Replay(absl::Span<const Step> steps);
  uint64_t header_bytes() const { return header_bytes_; }
  // Whether anything read so far mentions __BASE_FILE__.
  bool uses_program_name() const { return uses_program_name_; }

  // Whether anything read so far mentions __TIME__ or its like.
  bool uses_clock() const { return uses_clock_; }
  // Its manifests are sorted by path, so that they do not depend on how the compile was run.
  records::Recipe TakeRecipe();

 private:
  absl::StatusOr<absl::string_view> AcceptText(const Blob& blob, absl::string_view name);
  absl::StatusOr<absl::string_view> FetchText(const std::string& digest, const std::string& name);
  absl::StatusOr<Blob> FetchCounted(absl::string_view digest, absl::string_view name);
  absl::StatusOr<Blob> ContentOf(const std::string& path, const Digest& digest);
  absl::StatusOr<Step> Look(const v1::Probe& probe);
  void NoteMacros(absl::string_view text);
  absl::StatusOr<FileState> Observe(const v1::Probe& probe);
  void Record(const v1::Probe& probe, const FileState& state);
  bool ClientFilesMatter() const;

  const Job& job_;
  Caller& caller_;
  const Limits& limits_;
  FileObserver toolkit_;

  records::Recipe recipe_;
  absl::flat_hash_map<std::string, records::File*> recorded_;
  absl::flat_hash_map<std::pair<bool, uint64_t>, uint64_t> inodes_;
  std::vector<Blob> blobs_;
  uint64_t bytes_ = 0;
  bool opened_client_path_ = false;
  bool uses_clock_ = false;
  bool uses_program_name_ = false;
  bool is_stand_in_ = false;
  uint64_t header_bytes_ = 0;
  std::vector<Step>* steps_ = nullptr;
};

// The digest of what a toolchain's header folders hold at these paths now.
Digest ToolkitManifestDigest(Toolchain& toolchain, const v1::ProbeList& list);

}  // namespace cubind
