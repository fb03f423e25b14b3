#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/caller/caller.h"
#include "server/tool/tool.h"

namespace cubind {

// The bytes that one job reads. It holds them to the limits, and notes what their text shows.
class JobInputs {
 public:
  // The arguments must outlive this and its copies.
  JobInputs(const Job& job, Caller& caller)
      : job_(job), caller_(caller), rules_(job.tool->RulesOf(job.task)) {}

  // Those that the task names, in order. They and all other texts are valid while this is.
  absl::StatusOr<std::vector<absl::string_view>> FetchNamed();
  // Counts towards the limits on sizes.
  absl::StatusOr<Blob> Fetch(const Digest& digest, absl::string_view name);
  // The text as the compiler is to see it.
  absl::StatusOr<absl::string_view> AcceptText(const Blob& blob, absl::string_view name);

  const ReadingRules& rules() const { return rules_; }
  // Whether anything read so far mentions __BASE_FILE__.
  bool uses_program_name() const { return uses_program_name_; }
  // All that has been read so far, with the options and name expressions.
  std::vector<absl::string_view> Texts() const;

 private:
  void NoteMacros(absl::string_view text);

  const Job& job_;
  Caller& caller_;
  const ReadingRules rules_;
  std::vector<Blob> blobs_;
  uint64_t bytes_ = 0;
  bool uses_program_name_ = false;
};

}  // namespace cubind
