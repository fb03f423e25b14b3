#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file.h"
#include "server/attempt.h"

namespace cubind {

// A precompiled header, in memory, for the prologue of a source. NVRTC checks nothing about one
// and opens none of its headers again, so this keeps what its making looked at. Thread-safe.
class Pch {
 public:
  // Makes one for the prologue of a job that has already given `expected` without it. Fails,
  // saying why, if it is too small to pay or could change a result in any way.
  static absl::StatusOr<std::shared_ptr<const Pch>> Make(const Job& job, Caller& caller,
                                                         const Outcome& expected,
                                                         const Limits& limits,
                                                         const std::function<bool()>& is_wanted);

  // Compiles a job whose prologue, options and toolchain are the same. Returns nothing if the job
  // finds other files than the making did, or would get other names. `files` is only copied.
  std::optional<Attempt> Compile(const Job& job, absl::Span<const absl::string_view> inputs,
                                 const JobFiles& files, const Limits& limits,
                                 const AttemptHooks& hooks) const;

  uint64_t size() const { return size_; }
  // Whether the workers that can read it are gone.
  bool IsOrphaned() const { return parent_.expired(); }

 private:
  absl::Status CheckContent();

  UniqueFd file_;
  uint64_t size_ = 0;
  // NVRTC names anonymous namespaces after the first external definition, or else after the random
  // seed. It overlooks one that is precompiled, unless the body defines a function or variable.
  bool has_external_definition_ = false;
  std::weak_ptr<WorkerParent> parent_;
  std::vector<JobFiles::Step> steps_;
};

// Below this many bytes of headers, a precompiled header saves less than it costs.
constexpr uint64_t kMinPchHeaderBytes = 256 << 10;

}  // namespace cubind
