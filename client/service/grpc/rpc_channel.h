#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/service/grpc/endpoint.h"
#include "client/wire/settings.h"

// Carries any RPC of cubind.proto, and keeps gRPC's headers out of the rest of the client. The
// command has this folder in a module, with its own copy of base/, so nothing here may share a
// global with the rest.
namespace cubind {

using AnyMessage = google::protobuf::MessageLite;

// A failed Write or Read is no error by itself: the call's status says what happened.
class RpcStream {
 public:
  virtual ~RpcStream() = default;
  virtual bool Write(const AnyMessage& message) = 0;
  virtual void EndWrites() = 0;
  virtual bool Read(AnyMessage& message) = 0;
};

struct ChannelSpec {
  Endpoint endpoint;
  Settings settings;
  std::string client_name;
  // For a named server.
  std::string owner;
  // The rest is for the user's own daemon: a serialised v1::Layers that goes with each call, and
  // who hears what comes with each answer.
  std::string layers;
  std::function<void(std::optional<std::string> mark, const std::vector<std::string>& notices)>
      hear;
};

// To one server. One that cannot be reached gives UNAVAILABLE. Thread-safe.
class RpcChannel {
 public:
  using Opener = absl::StatusOr<std::unique_ptr<RpcChannel>> (*)(ChannelSpec spec);
  using Talk = absl::FunctionRef<absl::Status(RpcStream&)>;

  // A program either links this folder, or defines this function to load the module.
  static absl::StatusOr<Opener> FindOpener();
  virtual ~RpcChannel() = default;

  // Fails with DEADLINE_EXCEEDED while it is still connecting. A call connects by itself, too.
  virtual absl::Status AwaitConnection(absl::Duration timeout) = 0;
  // Whether the connection is known to have failed or ended.
  virtual bool IsClosed() = 0;

  virtual absl::Status Call(const char* rpc, const AnyMessage& request, AnyMessage& response) = 0;
  // For an RPC with a stream in either direction. `talk` writes first. Its error ends the call.
  virtual absl::Status Converse(const char* rpc, Talk talk) = 0;
};

}  // namespace cubind

// What the module exports.
extern "C" __attribute__((visibility("default"))) const cubind::RpcChannel::Opener kCubindGrpc;
