#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/socket_path.h"
#include "client/endpoint.h"
#include "client/settings.h"
#include "client/transport.h"

namespace cubind {

// What goes with each call to the user's own daemon, and who hears what comes with each answer.
struct OwnCalls {
  std::string layers;
  std::function<void(std::string mark, const std::vector<std::string>& notices)> hear;
};

// Makes the transports that speak gRPC. The command has this folder in a module, with its own copy
// of base/, so nothing here may share a global with the rest of the client.
struct GrpcTransports {
  using Opened = absl::StatusOr<std::unique_ptr<Transport>>;
  Opened (*open)(const Endpoint& endpoint, const Settings& settings, std::string client_name);
  Opened (*open_own)(const Address& address, SocketPath socket, std::string client_name,
                     OwnCalls calls);
};

// A program either links this folder, or defines this function to load the module.
absl::StatusOr<const GrpcTransports*> FindGrpcTransports();

}  // namespace cubind

// What the module exports.
extern "C" __attribute__((visibility("default"))) const cubind::GrpcTransports kCubindGrpc;
