#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/caller/job_inputs.h"
#include "server/caller/manifest_recorder.h"
#include "server/caller/toolkit_files.h"

namespace cubind {

// What a worker is told about a path.
struct FileAnswer {
  FileKind kind = FileKind::kMissing;
  // Counts the job's distinct files, in the order in which it meets them.
  uint64_t inode = 0;
  // Of a regular file that is read.
  std::optional<Digest> digest;
  // Valid until the next probe.
  absl::string_view content;
};

// Answers the look-ups of one run of a job, from the client's files or the toolkit's, and keeps
// the record of them.
class JobFiles {
 public:
  // It goes on from what `inputs` has read.
  JobFiles(const Job& job, Caller& caller, JobInputs inputs)
      : job_(job), caller_(caller), inputs_(std::move(inputs)), toolkit_(job, caller) {}

  absl::StatusOr<FileAnswer> Answer(const v1::Probe& probe);
  // The same without the content.
  absl::StatusOr<FileAnswer> Look(const v1::Probe& probe);

  const Caller& caller() const { return caller_; }
  const JobInputs& inputs() const { return inputs_; }
  // Of the contents that were given.
  uint64_t header_bytes() const { return header_bytes_; }
  records::Recipe TakeRecipe();

 private:
  const Job& job_;
  Caller& caller_;
  JobInputs inputs_;
  ToolkitFiles toolkit_;
  ManifestRecorder client_manifest_;
  ManifestRecorder toolkit_manifest_;
  absl::flat_hash_map<std::pair<bool, uint64_t>, uint64_t> inodes_;
  bool opened_client_path_ = false;
  uint64_t header_bytes_ = 0;
};

}  // namespace cubind
