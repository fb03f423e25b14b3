#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/plain/environment.h"

// How the processes of one `cubind run` find each other.
namespace cubind {

// In an installation.
inline constexpr char kAgentPath[] = "libexec/cubind/cubind-agent";
// These two are in lib/cubind. The second takes the shim's place in a tool that is being watched.
inline constexpr char kShimFile[] = "libcubind-dropin.so";
inline constexpr char kStepPreloadFile[] = "libcubind-step.so";

// The name of the agent's abstract socket.
inline constexpr char kSocketVariable[] = "CUBIND_RUN_SOCKET";
// The id of the process whose end brings the summary, if calls are counted.
inline constexpr char kSummaryVariable[] = "CUBIND_RUN_SUMMARY_PID";
// Set for a tool that is to do its own work, and so for the tools that it runs.
inline constexpr char kRealToolVariable[] = "CUBIND_RUN_REAL_TOOL";

// The socket of the run that this process is in, or "" if there is none or it counts nothing.
inline std::string CountingRun() {
  return Environment(kSummaryVariable).empty() ? "" : Environment(kSocketVariable);
}

// Whether a process of cubind's own must not have the variable, or it would be a guest itself.
inline bool MakesGuest(std::string_view variable) {
  return variable.starts_with("LD_PRELOAD=") || variable.starts_with("LD_AUDIT=") ||
         variable.starts_with("CUBIND_RUN_");
}

// An address in the abstract namespace, which leaves no file behind.
struct SocketAddress {
  explicit SocketAddress(std::string_view name)
      : size(offsetof(sockaddr_un, sun_path) + 1 +
             name.copy(address.sun_path + 1, sizeof address.sun_path - 1)) {}
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

// The peer's process id, if it runs as this process's user. Anyone can reach an abstract socket.
inline std::optional<pid_t> PeerOfSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return is_known && peer.uid == geteuid() ? std::optional(peer.pid) : std::nullopt;
}

}  // namespace cubind
