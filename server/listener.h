#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "base/file.h"
#include "base/socket_path.h"
#include "server/lifecycle.h"
#include "server/security.h"
#include "server/service.h"

namespace grpc {
class Server;
class ServerCredentials;
class Service;
}  // namespace grpc

namespace cubind {

// Serves gRPC, with health and reflection, on one address. Each address has its own gRPC
// server, because gRPC does not tell a call which address it came in on.
class Listener {
 public:
  // With `group`, a Unix socket is open to that group, and its callers are no administrators.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const Address& address,
                                                         std::optional<gid_t> group,
                                                         const Security& security, Service& service,
                                                         Lifecycle& lifecycle);
  ~Listener();

  // With the port that the system chose, if that was 0.
  const Address& address() const { return address_; }
  // Whether its Unix socket has been deleted, so that no client can reach it.
  bool IsUnreachable() const;

  // Takes no new calls, and waits for those under way until the deadline.
  void Drain(absl::Time deadline);

 private:
  Listener(const Address& address, bool is_private, const Security& security, Lifecycle& lifecycle);
  absl::Status ClaimSocket();
  absl::Status ShareSocket(gid_t group);

  Address address_;
  Lifecycle& lifecycle_;
  Gate gate_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::optional<SocketPath> socket_;
  UniqueFd socket_lock_;
  std::optional<FileStamp> socket_stamp_;
  std::unique_ptr<grpc::Service> rpc_service_;
  std::unique_ptr<grpc::Service> health_service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace cubind
