#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "client/service/deposit.h"
#include "client/service/files/build_spec.h"
#include "client/wire/settings.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// Where a pack's bytes go, and where they come from, in order. A call that is repeated starts at
// offset 0 again. A source gives 1 MiB at a time, less at its end, and then nothing.
using PackSink = std::function<absl::Status(uint64_t offset, absl::string_view bytes)>;
using PackSource = std::function<absl::StatusOr<std::string>(uint64_t offset)>;

// The same settings, for the user's own daemon.
inline Settings OnHost(Settings settings) {
  settings.server.clear();
  return settings;
}

// The client's side of the service. It connects on first use, and starts the user's own daemon
// when a build needs it. Thread-safe, but not for a child forked after the first use.
class Connection {
 public:
  explicit Connection(Settings settings);
  ~Connection();

  // Returns a result for each target, serving headers from this machine's disk on the way. Each
  // output has been checked against its digest, and each `log` is in the caller's own paths and
  // includes those of the source fragments. Code that does not build is a result, not a status.
  absl::StatusOr<std::vector<v1::Result>> Build(const BuildSpec& spec);

  // Finds a deposit, waits for the client that is making it, or makes it. Fails with
  // FAILED_PRECONDITION if the caller is to do the work without one.
  absl::StatusOr<Found> FindOrMake(const DepositSpec& spec);

  // Has the results of those receipts never served again.
  absl::Status Reject(const std::vector<std::string>& receipts);

  // Returns once the user's own daemon has shared what it has made. It starts none.
  absl::Status Flush();

  // Whether the server is this user's own daemon, started on demand. After a fall-back, which only
  // Build, FindOrMake, Reject and Describe make, it is for a while.
  bool uses_own_daemon() const;

  absl::StatusOr<v1::Stats> GetStats();
  absl::StatusOr<v1::Description> Describe();
  absl::StatusOr<v1::SizeLimits> GetSizeLimits();
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request);
  absl::Status Warm(const v1::WarmRequest& request,
                    const std::function<void(const v1::WarmProgress&)>& report);
  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request);
  absl::StatusOr<v1::ShowResponse> Show(const v1::ShowRequest& request);
  absl::StatusOr<v1::RemoveResponse> Remove(const v1::RemoveRequest& request);
  absl::StatusOr<v1::ExportResponse> Export(const v1::ExportRequest& request, const PackSink& sink);
  absl::StatusOr<v1::ImportResponse> Import(const v1::ImportRequest& start,
                                            const PackSource& source);
  absl::StatusOr<v1::ClearResponse> Clear();
  // Returns once the server is gone, if it is on this machine. Returns false if the user's own
  // daemon was not running.
  absl::StatusOr<bool> Stop();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace cubind
