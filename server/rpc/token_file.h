#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "base/os/file.h"

namespace cubind {

// A file with one token on each line, apart from blank lines and comments that start with '#'.
// A change counts from the next call on. Thread-safe.
class TokenFile {
 public:
  // Null for an empty path. Fails with INVALID_ARGUMENT unless it has tokens, all well formed.
  static absl::StatusOr<std::unique_ptr<TokenFile>> Open(std::string flag, std::string path);

  bool Contains(absl::string_view token);

 private:
  TokenFile(std::string flag, std::string path) : flag_(std::move(flag)), path_(std::move(path)) {}

  void Refresh() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes the well-formed tokens even when it fails.
  absl::Status Load(bool may_be_half_written) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string flag_;
  const std::string path_;

  absl::Mutex mutex_;
  // Digests, so that the time of a comparison tells nothing about a token.
  absl::flat_hash_set<Digest> tokens_ ABSL_GUARDED_BY(mutex_);
  std::optional<FileStamp> settled_stamp_ ABSL_GUARDED_BY(mutex_);
  absl::Status problem_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
