#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/net/address.h"
#include "base/net/socket_path.h"
#include "base/os/file.h"
#include "server/request/service.h"
#include "server/rpc/acceptor.h"
#include "server/rpc/lifecycle.h"
#include "server/rpc/security.h"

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
  // Time for the last answers to leave, once no call is under way.
  static constexpr absl::Duration kLastWords = absl::Seconds(2);

  // The part of the first Start that needs no service, for another thread to do beforehand.
  static void Prepare();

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
  Listener(const Address& address, bool is_private, const Security& security, Lifecycle& lifecycle,
           Counters& counters);
  absl::StatusOr<std::vector<UniqueFd>> ClaimSocket();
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
  std::optional<Acceptor> acceptor_;
};

}  // namespace cubind
