#pragma once

#include <fcntl.h>

// The kernel cannot show which variables a program reads. So a watched job has a small library in
// the shim's place, whose getenv first looks for a path that says what was asked.
namespace cubind::runner {

// Such a path is this prefix and one of the letters below.
inline constexpr char kWatchPrefix[] = "/@getenv/";
inline constexpr char kAsksFor = '?';  // The variable's name follows.
// At the start of a program: whether getenv seems to be its only way to its variables.
inline constexpr char kUsesGetenvAlone = '=';
inline constexpr char kHoldsEnvironment = '*';

// Its realpath opens the path with these, and asks about no step of it.
inline constexpr int kResolveFlags = O_PATH | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;

}  // namespace cubind::runner
