#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace cubind {

// A target architecture, such as sm_90a or compute_80.
struct Arch {
  // Takes NVIDIA's names, and the forms that people type: 90, 9.0, SM_90, sm90.
  static absl::StatusOr<Arch> Parse(absl::string_view text);

  std::string Name() const;
  int major() const { return number / 10; }

  bool operator==(const Arch&) const = default;

  int number = 0;           // 90 for sm_90.
  char suffix = '\0';       // 'a' (this chip alone), 'f' (its family) or none.
  bool is_virtual = false;  // compute_XX, which gives PTX.
};

}  // namespace cubind
