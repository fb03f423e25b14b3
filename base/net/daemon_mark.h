#pragma once

namespace cubind {

// The trailing metadata in which a server says what it is, in every answer. So a client learns at
// no round trip's cost whether its own daemon should be replaced.
inline constexpr char kDaemonMarkName[] = "cubind-daemon";

// Its first word. A daemon that was started on demand adds its HardLimits. A client replaces its
// own daemon if that has a lower one, so raise it with each release that adds to a request, or
// stops serving some results.
inline constexpr char kDaemonGeneration[] = "3";

}  // namespace cubind
