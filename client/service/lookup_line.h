#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/net/socket_path.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// The short way to the user's own daemon, for look-ups. On a connection the client sends its Layers
// and gets the daemon's mark; then it gets a LookupResponse for each BuildRequest. Each is a frame
// of base/plain/frame_socket.h. The daemon may close a connection at any time. Thread-safe.
class LookupLine {
 public:
  struct Reply {
    v1::LookupResponse response;
    std::string mark;
  };

  // `layers` is serialised.
  LookupLine(SocketPath socket, std::string layers)
      : socket_(std::move(socket)), layers_(std::move(layers)) {}

  // Nothing if the caller has to ask through gRPC, which also gives the reason for any failure.
  std::optional<Reply> Ask(const v1::BuildRequest& request);

 private:
  struct Open {
    UniqueFd socket;
    std::string mark;
    absl::Time last_use;
  };

  std::optional<Open> Take();

  const SocketPath socket_;
  const std::string layers_;
  absl::Mutex mutex_;
  std::vector<Open> idle_ ABSL_GUARDED_BY(mutex_);
  // After the daemon has kept silent.
  absl::Time next_try_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace cubind
