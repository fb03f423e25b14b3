#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace cubind {

// Every virtual path starts so.
constexpr absl::string_view kVirtualPrefix = "/@";
// The server's toolkit folders are this and a number.
constexpr absl::string_view kToolkitPrefix = "/@toolkit";

// The virtual name of a client's folder, such as "source" or "include0".
//
// NVRTC takes two paths for one file when they are equal with ".." collapsed as text, so with
// the names /a and /b it would skip /b/../x.h after /a/../x.h. The name is therefore several
// levels deep, and ".." stays inside it.
std::string VirtualFolder(absl::string_view label);

// Whether ".." takes a path out of its virtual folder, however deep that is.
bool LeavesVirtualFolder(absl::string_view path);

// Shortens each virtual folder in a text for people who don't know its real name:
// "config.h" in the source's folder, "<include0>/config.h" in another.
std::string WithShortVirtualFolders(absl::string_view text);

}  // namespace cubind
