#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/base/call_once.h"
#include "absl/synchronization/mutex.h"
#include "base/blob.h"
#include "base/status.h"
#include "client/service/grpc/rpc_channel.h"
#include "client/service/lookup_line.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Answers the server's questions during a build. An error ends the build.
class Responder {
 public:
  virtual ~Responder() = default;
  virtual absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) = 0;
  virtual absl::StatusOr<Blob> Fetch(absl::string_view digest) = 0;
  // Only a deposit's call is asked for this.
  virtual absl::StatusOr<v1::Deposit> Work() {
    return absl::InternalError("the server asked this client to do a worker's job");
  }
};

// Such as "node7:804 (python app.py)". Further arguments could be secrets.
std::string ClientName();

// The way to one server. RpcChannel describes what the two have in common. Thread-safe.
class Transport {
 public:
  static absl::StatusOr<std::unique_ptr<Transport>> Open(const Endpoint& endpoint,
                                                         const Settings& settings);
  // To the user's own daemon. Look-ups take the LookupLine, and gRPC starts with the first call
  // that needs it. `layers` is a serialised v1::Layers.
  static absl::StatusOr<std::unique_ptr<Transport>> OpenOwn(const Address& address,
                                                            const std::string& layers = "");

  const Endpoint& endpoint() const { return spec_.endpoint; }
  absl::Status AwaitConnection(absl::Duration timeout);
  bool IsClosed() { return !channel().ok() || (*channel())->IsClosed(); }
  // After OpenOwn: the mark in the latest answer that had one. See daemon_mark.h.
  std::optional<std::string> mark() const;

  template <typename Response>
  absl::StatusOr<Response> Call(const char* rpc, const AnyMessage& request) {
    CUBIND_RETURN_IF_ERROR(channel().status());
    Response response;
    CUBIND_RETURN_IF_ERROR((*channel())->Call(rpc, request, response));
    return response;
  }
  absl::Status Converse(const char* rpc, RpcChannel::Talk talk);

  // The RPCs that more than Connection needs.
  absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request);
  absl::StatusOr<v1::BuildResponse> Build(v1::BuildRequest request, Responder& responder);
  absl::StatusOr<v1::Stats> GetStats() {
    return Call<v1::Stats>("GetStats", v1::GetStatsRequest());
  }
  absl::Status Stop() { return Call<v1::StopResponse>("Stop", v1::StopRequest()).status(); }

 private:
  Transport(const Endpoint& endpoint, const Settings& settings);
  const absl::StatusOr<std::unique_ptr<RpcChannel>>& channel();

  ChannelSpec spec_;
  std::optional<LookupLine> line_;
  absl::once_flag channel_once_;
  absl::StatusOr<std::unique_ptr<RpcChannel>> channel_;
  mutable absl::Mutex mutex_;
  std::optional<std::string> mark_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
