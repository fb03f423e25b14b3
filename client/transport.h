#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/blob.h"
#include "client/channel.h"
#include "client/settings.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Answers the server's questions during a build. An error ends the build.
class Responder {
 public:
  virtual ~Responder() = default;
  virtual absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) = 0;
  virtual absl::StatusOr<Blob> Fetch(absl::string_view digest) = 0;
};

// The RPCs of cubind.proto, to one server. It keeps gRPC's headers out of the rest of the client.
// A server that cannot be reached gives UNAVAILABLE. Thread-safe.
class Transport {
 public:
  static absl::StatusOr<std::unique_ptr<Transport>> Open(const Endpoint& endpoint,
                                                         const Settings& settings);
  virtual ~Transport() = default;

  virtual const Endpoint& endpoint() const = 0;
  // Fails with DEADLINE_EXCEEDED while it is still connecting. A call connects by itself, too.
  virtual absl::Status AwaitConnection(absl::Duration timeout) = 0;
  // Whether the connection is known to have failed or ended.
  virtual bool IsClosed() = 0;

  virtual absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request) = 0;
  virtual absl::StatusOr<v1::BuildResponse> Build(v1::BuildRequest request,
                                                  Responder& responder) = 0;
  virtual absl::StatusOr<v1::Stats> GetStats() = 0;
  virtual absl::StatusOr<v1::Description> Describe() = 0;
  virtual absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) = 0;
  virtual absl::Status Warm(const v1::WarmRequest& request,
                            const std::function<void(const v1::WarmProgress&)>& report) = 0;
  virtual absl::StatusOr<v1::ClearResponse> Clear() = 0;
  virtual absl::Status Stop() = 0;
};

}  // namespace cubind
