#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// Says that a result holds a name of its caller's, such as that of the source's folder.
//
// It is a path of the result's manifest. A client finds a folder there if it has the same name
// for `label`, or accepts other paths, and otherwise nothing. So one entry serves both kinds of
// client, and a result without a condition serves every checkout.
struct PathCondition {
  static std::optional<PathCondition> FromPath(absl::string_view path);
  std::string Path() const;

  // What the name is of, such as "source" or "include0". It has no '='.
  std::string label;
  std::string name;
};

}  // namespace cubind
