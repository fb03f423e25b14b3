#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace cubind::cli {

// Loads a module of lib/cubind for good, and returns the address of one of its symbols. Later
// modules can use what it exports.
absl::StatusOr<void*> LoadFromModule(absl::string_view name, const char* symbol);

}  // namespace cubind::cli
