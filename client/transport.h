#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/address.h"
#include "base/blob.h"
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

// One server: its address as the user wrote it, and one IP address of its host.
struct Endpoint {
  Endpoint(Address address, std::string ip = "") : address(std::move(address)), ip(std::move(ip)) {}
  bool operator==(const Endpoint&) const = default;

  // "cannot reach the server at ...".
  std::string Unreachable() const;

  Address address;
  std::string ip;  // Empty for a Unix socket.
};

// The RPCs of cubind.proto, to one server. It keeps gRPC's headers out of the rest of the client.
// A server that cannot be reached gives UNAVAILABLE. Thread-safe.
class Transport {
 public:
  static absl::StatusOr<std::unique_ptr<Transport>> Open(const Endpoint& endpoint,
                                                         const Settings& settings);
  // Whether this is a child forked after a transport was opened, where gRPC would hang. No
  // transport may be opened, called or destroyed there.
  static bool IsForkedChild();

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
