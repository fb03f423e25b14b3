#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/pch/attempt.h"

namespace cubind {

// A precompiled header, in memory, for the prologue of a source. NVRTC checks nothing about one
// and opens none of its headers again, so this keeps what its making looked at. Thread-safe.
class Pch {
 public:
  // Makes one for the prologue of a job that has already given `expected` without it. Fails,
  // saying why, if it is too small to pay or could change a result in any way.
  static absl::StatusOr<std::shared_ptr<const Pch>> Make(const Job& job, Caller& caller,
                                                         const Verdict& expected,
                                                         const AttemptRunner& run,
                                                         const AttemptHooks& hooks);

  // Compiles a job whose prologue, options and toolchain are the same. Returns nothing if the job
  // finds other files than the making did, or would get other names. Its `files` must be unused.
  std::optional<Outcome> Compile(Attempt attempt, const AttemptRunner& run) const;

  uint64_t size() const { return size_; }
  // Whether the workers that can read it are gone.
  bool IsOrphaned() const { return parent_.expired(); }

 private:
  // One look-up of the making, and what it found.
  struct Step {
    v1::Probe probe;
    FileAnswer found;
  };

  // Returns the outcome of `canary` as it makes the file.
  Outcome Create(Attempt canary, const AttemptRunner& run);
  absl::Status CheckContent();
  bool Replay(const Job& job, JobFiles& files) const;

  UniqueFd file_;
  uint64_t size_ = 0;
  // NVRTC names anonymous namespaces after the first external definition, or else after the random
  // seed. It overlooks one that is precompiled, unless the body defines a function or variable.
  bool has_external_definition_ = false;
  std::weak_ptr<const void> parent_;
  std::vector<Step> steps_;
  std::vector<Blob> headers_;
  // The source's real folder, if it holds the names of files there.
  std::optional<std::string> folder_;
  // The files that the making read, and the paths by which it did.
  absl::flat_hash_set<uint64_t> read_inodes_;
  absl::flat_hash_set<std::string> read_paths_;
};

// Whether a precompiled header of that compile would be of use only in its source's folder.
bool FindsFilesBesideSource(const records::Recipe& recipe);

// Below this many bytes of headers, a precompiled header saves less than it costs.
constexpr uint64_t kMinPchHeaderBytes = 256 << 10;

}  // namespace cubind
