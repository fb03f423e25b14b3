#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/blob.h"
#include "client/endpoint.h"
#include "client/pack_streams.h"
#include "client/settings.h"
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

// Makes servers know this process by another's id and command: that of the program it works for.
void NameClientAfter(pid_t program);

// The RPCs of cubind.proto, to one server. It keeps gRPC's headers out of the rest of the client.
// A server that cannot be reached gives UNAVAILABLE. Thread-safe.
class Transport {
 public:
  static absl::StatusOr<std::unique_ptr<Transport>> Open(const Endpoint& endpoint,
                                                         const Settings& settings);
  // To the user's own daemon. An answer that has no mark becomes FAILED_PRECONDITION.
  // `layers` is a serialised v1::Layers, which goes with each call.
  static absl::StatusOr<std::unique_ptr<Transport>> OpenOwn(const Address& address,
                                                            std::string layers = "");
  // Whether this is a child forked after a transport was opened, where gRPC would hang. None may
  // be opened, called or destroyed there.
  static bool IsForkedChild();
  virtual ~Transport() = default;

  virtual const Endpoint& endpoint() const = 0;
  // Fails with DEADLINE_EXCEEDED while it is still connecting. A call connects by itself, too.
  virtual absl::Status AwaitConnection(absl::Duration timeout) = 0;
  // Whether the connection is known to have failed or ended.
  virtual bool IsClosed() = 0;
  // After OpenOwn: the mark in the latest answer, or "" if that had none. See daemon_mark.h.
  virtual std::optional<std::string> mark() const { return std::nullopt; }

  virtual absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request) = 0;
  virtual absl::StatusOr<v1::BuildResponse> Build(v1::BuildRequest request,
                                                  Responder& responder) = 0;
  virtual absl::StatusOr<v1::RejectResponse> Reject(const v1::RejectRequest& request) = 0;
  virtual absl::StatusOr<v1::Stats> GetStats() = 0;
  virtual absl::StatusOr<v1::Description> Describe(const v1::DescribeRequest& request) = 0;
  virtual absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) = 0;
  virtual absl::Status Warm(const v1::WarmRequest& request,
                            const std::function<void(const v1::WarmProgress&)>& report) = 0;
  virtual absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request) = 0;
  virtual absl::StatusOr<v1::ShowResponse> Show(const v1::ShowRequest& request) = 0;
  virtual absl::StatusOr<v1::RemoveResponse> Remove(const v1::RemoveRequest& request) = 0;
  virtual absl::StatusOr<v1::ExportResponse> Export(const v1::ExportRequest& request,
                                                    const PackSink& sink) = 0;
  // `start` has the name and the size.
  virtual absl::StatusOr<v1::ImportResponse> Import(v1::ImportRequest start,
                                                    const PackSource& source) = 0;
  virtual absl::StatusOr<v1::ClearResponse> Clear() = 0;
  virtual absl::Status Stop() = 0;
};

}  // namespace cubind
