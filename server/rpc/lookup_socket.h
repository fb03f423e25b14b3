#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/net/socket_path.h"
#include "server/request/service.h"
#include "server/rpc/acceptor.h"
#include "server/rpc/lifecycle.h"

namespace cubind {

// Answers the look-ups of the daemon's own user without gRPC, which would take most of a hit's
// time. client/lookup_line.h has the protocol. A client whose connection it closes asks through
// gRPC, so that is what it does with whatever is not simple: an error, a notice, a large result, a
// slow search, a crowd.
class LookupSocket {
 public:
  static absl::StatusOr<std::unique_ptr<LookupSocket>> Start(const std::string& path,
                                                             Service& service,
                                                             Lifecycle& lifecycle);
  LookupSocket(Service& service, Lifecycle& lifecycle);
  ~LookupSocket();

 private:
  void Take(UniqueFd connection);
  void Converse(int connection);

  Service& service_;
  Lifecycle& lifecycle_;
  const std::string mark_;

  absl::Mutex mutex_;
  // Each has a thread, which removes it.
  std::list<UniqueFd> connections_ ABSL_GUARDED_BY(mutex_);
  std::optional<Acceptor> acceptor_;
};

}  // namespace cubind
