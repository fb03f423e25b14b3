#pragma once

#include "base/plain/strings.h"

namespace cubind {

enum class FragmentKind { kSource, kPtx, kLtoIr, kCubin, kFatbin, kObject, kLibrary, kUnknown };

// Tells a fragment's kind from its first bytes. It does not check that the rest is sound.
FragmentKind KindOfFragment(AnyText data);

// Whether a link's input of that name has to be compiled first.
bool IsSourceFragment(AnyText name, AnyText data);

}  // namespace cubind
