#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/plain/target_name.h"

namespace cubind {

// The little that a build in the process must know of NVRTC's or nvJitLink's options.
struct LocalOptions {
  explicit LocalOptions(const std::vector<std::string>& given);

  // Whether one has any of these names, which are without dashes.
  bool Has(std::initializer_list<std::string_view> names) const;
  // Throws kInvalidArgument if they name another target.
  void CheckTarget(const TargetName& wanted) const;

  // All but those that name a target.
  std::vector<std::string> words;
  std::optional<TargetName> target;
  std::vector<std::string> include_folders;
};

// Throws kInvalidArgument if the text names none.
TargetName TargetOrThrow(std::string_view text);

}  // namespace cubind
