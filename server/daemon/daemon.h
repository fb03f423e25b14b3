#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/config.h"
#include "server/request/service.h"
#include "server/rpc/http_server.h"
#include "server/rpc/lifecycle.h"
#include "server/rpc/listener.h"
#include "server/rpc/lookup_socket.h"
#include "server/rpc/security.h"

namespace cubind {

// A running service with its listeners, and the one holder of its cache folder.
class Daemon {
 public:
  // Fails with ALREADY_EXISTS if another daemon holds the folder.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(Config config);

  // Serves until told to stop or idle for too long, then finishes the calls under way.
  void Run();
  void RequestStop() { lifecycle_.RequestStop(); }

 private:
  absl::Status LockCacheFolder(absl::Duration patience);
  absl::Status ServeHttp(const Address& address);
  HttpServer::Page PageAt(absl::string_view path);
  absl::Status ListenPrivately();
  absl::Status Listen(const Address& address);
  // Returns false if the daemon has lost its purpose.
  bool RestoreSockets();
  absl::Status ListenAgain(const Address& address);

  Config config_;
  Security security_;
  Lifecycle lifecycle_;
  std::atomic<bool> has_started_ = false;
  UniqueFd folder_lock_;
  std::unique_ptr<Service> service_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::unique_ptr<LookupSocket> lookups_;
  std::vector<Address> lost_addresses_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace cubind
