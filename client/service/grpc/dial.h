#pragma once

#include <grpcpp/channel.h>

#include "absl/time/clock.h"
#include "client/service/grpc/rpc_channel.h"

namespace cubind {

// A gRPC channel to one server, and the caller's credentials for it. It connects on first use.
struct ServerChannel {
  static absl::StatusOr<ServerChannel> Open(const ChannelSpec& spec);
  // gRPC 1.51 never closes a socket whose handshake ends after its channel was destroyed. So a
  // channel that is still connecting is kept until a later call finds it done.
  static void Close(ServerChannel channel);

  // The value of the metadata `authorization`, or empty.
  std::string authorization;
  std::optional<SocketPath> socket;
  std::shared_ptr<grpc::Channel> grpc;
  absl::Time opened = absl::Now();
};

// gRPC's reason for a failed connection, without its preamble, and with the likely cure.
std::string WhyNotConnected(const Address& address, absl::string_view reason);

}  // namespace cubind
