#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/digest.h"

namespace cubind::agent {

// By its name.
bool IsSharedLibrary(absl::string_view path);

// A digest of a shared library's size, its build id, and the tables that a linker reads. A
// framework's libraries run to gigabytes, and a new pod would have to read them whole. Nothing if
// the file is no large library with a build id.
std::optional<Digest> DigestOfLargeLibrary(const std::string& path);

}  // namespace cubind::agent
