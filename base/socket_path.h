#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/file.h"

namespace cubind {

// Names a Unix socket through an open folder. That name fits the kernel's 107 bytes and gRPC's
// URIs whatever the folder is called, and never comes to mean a socket in a later folder of the
// same name.
class SocketPath {
 public:
  static absl::StatusOr<SocketPath> Open(const std::string& path);

  const std::string& short_path() const { return short_path_; }
  std::string GrpcTarget() const;

  // Succeeds if something listens there. Otherwise says why not.
  absl::Status Probe() const;

 private:
  UniqueFd folder_;
  std::string short_path_;
};

// Whether something listens on the Unix socket at `path`.
bool IsListening(const std::string& path);

}  // namespace cubind
