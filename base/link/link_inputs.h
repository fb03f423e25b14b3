#pragma once

#include <string>
#include <vector>

#include "base/plain/target_name.h"

namespace cubind::linking {

// What a link's inputs hold, seen from its target.
struct InputSurvey {
  // What is wrong with the first input that is damaged. The rest is then incomplete.
  std::string unreadable;
  bool wants_lto = false;
  // A line for each input that nvJitLink would drop without a word.
  std::string dropped;
  // A line for each input that seems to have no code for the target. nvJitLink has the last
  // word on that, but says only "bad input".
  std::string misfits;
  // For each input, such as "sm_100a by CUDA 13.0", or "" when it does not say.
  std::vector<std::string> built_for;
};

InputSurvey SurveyInputs(const std::vector<std::string>& inputs,
                         const std::vector<std::string>& names, const TargetName& target);

}  // namespace cubind::linking
