#pragma once

#include <string>

#include "absl/status/status.h"

// Whether any user of the machine could have written something. Unsigned code is never taken from
// there. Both fail with FAILED_PRECONDITION and a message that says how to mend it.
namespace cubind {

// Fails if all may write to `path`, or if it leads through something that a stranger may have put
// into a folder where all may write, as under /tmp. A stranger is anyone but this user, root, that
// folder's owner, and those who gave the thing to one of this user's groups.
//
// Where `path` is inside `top`, all from `top` down is held to the first rule too. What does not
// exist passes.
absl::Status CheckWriters(const std::string& path, const std::string& top = "");

// Fails if all may write to the folder or to anything directly in it.
absl::Status CheckModesIn(const std::string& folder);

}  // namespace cubind
