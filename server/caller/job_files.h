#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/caller/job_inputs.h"
#include "server/caller/manifest_recorder.h"
#include "server/caller/real_paths.h"
#include "server/caller/toolkit_files.h"
#include "server/tool/outcome.h"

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
  JobFiles(const Job& job, Caller& caller, JobInputs inputs);

  // What the compiler asks, in the virtual terms that all the rest takes.
  v1::Probe InVirtualTerms(const v1::Probe& real);
  absl::StatusOr<FileAnswer> Answer(const v1::Probe& probe);
  // The same without the content.
  absl::StatusOr<FileAnswer> Look(const v1::Probe& probe);

  // Counts these as read, as the headers in a precompiled one are.
  void Assume(const std::vector<Blob>& headers) { assumed_headers_ = headers; }

  const RealPaths& paths() const { return paths_; }
  const Caller& caller() const { return caller_; }
  const JobInputs& inputs() const { return inputs_; }
  // Of the contents that were given.
  uint64_t header_bytes() const { return header_bytes_; }
  const std::vector<Blob>& headers() const { return headers_; }
  records::Recipe TakeRecipe();
  // Makes a compile's verdict fit for other callers. Its recipe gets the terms on which it is
  // theirs too, and its log virtual paths.
  absl::Status Generalise(records::Recipe& recipe, Verdict& verdict);

 private:
  const Job& job_;
  Caller& caller_;
  JobInputs inputs_;
  const RealPaths paths_;
  ToolkitFiles toolkit_;
  ManifestRecorder client_manifest_;
  ManifestRecorder toolkit_manifest_;
  absl::flat_hash_map<std::pair<bool, uint64_t>, uint64_t> inodes_;
  bool opened_client_path_ = false;
  uint64_t header_bytes_ = 0;
  std::vector<Blob> headers_;
  std::vector<Blob> assumed_headers_;
};

}  // namespace cubind
