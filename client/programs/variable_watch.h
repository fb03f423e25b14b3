#pragma once

// The kernel cannot show which variables a program reads. So a watched job has a small library in
// the shim's place, whose getenv first looks for a path that says what was asked.
namespace cubind::programs {

// It lies beside the shim.
inline constexpr char kVariableWatchFile[] = "libcubind-getenv.so";

// Such a path is this prefix and one of the letters below.
inline constexpr char kWatchPrefix[] = "/@getenv/";
inline constexpr char kAsksFor = '?';  // The variable's name follows.
// At the start of a program: whether getenv seems to be its only way to its variables.
inline constexpr char kUsesGetenvAlone = '=';
inline constexpr char kHoldsEnvironment = '*';

}  // namespace cubind::programs
