#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/cuda/arch.h"

namespace cubind::worker {

// What a link's inputs hold, seen from its target.
struct InputSurvey {
  bool wants_lto = false;
  // A line for each input that nvJitLink would drop without a word.
  std::string dropped;
  // A line for each input that seems to have no code for the target. nvJitLink has the last
  // word on that, but says only "bad input".
  std::string misfits;
  // For each input, such as "sm_100a by CUDA 13.0", or "" when it does not say.
  std::vector<std::string> built_for;
};

// Fails on the first input that is damaged.
absl::StatusOr<InputSurvey> SurveyInputs(const std::vector<std::string>& inputs,
                                         const Arch& target);

}  // namespace cubind::worker
