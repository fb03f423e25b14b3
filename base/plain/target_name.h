#pragma once

#include <string>
#include <string_view>

namespace cubind {

// The parts of a target's name. Arch describes them.
struct TargetName {
  // Takes NVIDIA's names, and the forms that people type: 90, 9.0, SM_90, sm90.
  static TargetName Parse(std::string_view text);

  // As NVIDIA spells it.
  std::string Text() const;

  int number = 0;
  char suffix = '\0';
  bool is_virtual = false;
  // Empty unless the text names no target.
  std::string problem;
};

}  // namespace cubind
