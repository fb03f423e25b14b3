#pragma once

#include <sys/socket.h>

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/os/file.h"

namespace cubind {

// Names a Unix socket through an open folder. That name fits the kernel's 107 bytes and gRPC's
// URIs whatever the folder is called, and never comes to mean a socket in a later folder of the
// same name.
class SocketPath {
 public:
  static absl::StatusOr<SocketPath> Open(const std::string& path);

  const std::string& short_path() const { return short_path_; }
  std::string GrpcTarget() const;

  // Says who listens there, or why nobody can be reached. The process is 0 if it is in another
  // PID namespace. Too busy a listener tells nothing, and is given as the socket's owner.
  absl::StatusOr<ucred> Probe() const;
  // A connection that does not block, and who listens.
  absl::StatusOr<std::pair<UniqueFd, ucred>> Connect() const;
  // Listens there, without blocking, in place of any earlier socket.
  absl::StatusOr<UniqueFd> Listen() const;

 private:
  UniqueFd folder_;
  std::string short_path_;
};

// Whether something listens on the Unix socket at `path`.
bool IsListening(const std::string& path);

}  // namespace cubind
