#pragma once

#include "absl/strings/string_view.h"

namespace cubind {

enum class FragmentKind { kSource, kPtx, kLtoIr, kCubin, kFatbin, kObject, kLibrary, kUnknown };

// Tells a fragment's kind from its first bytes. It does not check that the rest is sound.
FragmentKind KindOfFragment(absl::string_view data);

// Whether a link's input of that name has to be compiled first.
bool IsSourceFragment(absl::string_view name, absl::string_view data);

}  // namespace cubind
