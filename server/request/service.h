#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "cubind/v1/cubind.pb.h"
#include "server/ahead/compile_ahead.h"
#include "server/caller/caller.h"
#include "server/config.h"
#include "server/counters.h"
#include "server/request/job_runner.h"
#include "server/request/tiers.h"
#include "server/run/scheduler.h"
#include "server/run/workers.h"
#include "server/toolchain/toolchain_set.h"

namespace cubind {

class CacheSearch;

// Answers the requests of cubind.proto, whatever carried them. Thread-safe.
class Service {
 public:
  static absl::StatusOr<std::unique_ptr<Service>> Start(Config config,
                                                        std::unique_ptr<Tiers> tiers);
  Service(Config config, std::unique_ptr<Tiers> tiers);

  absl::StatusOr<v1::BuildResponse> Build(const v1::BuildRequest& request, Caller::Terms terms,
                                          Peer& peer);
  absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request,
                                            std::shared_ptr<Layers> layers, Peer& peer);
  // The caller must have checked that the client may say so.
  absl::Status Reject(const v1::RejectRequest& request, Layers& layers, absl::string_view client);

  const Config& config() const { return config_; }
  v1::SizeLimits size_limits() const;
  Tiers& tiers() { return *tiers_; }
  Counters& counters() { return counters_; }
  ToolchainSet& toolchains() { return toolchains_; }
  const Scheduler& scheduler() const { return scheduler_; }

 private:
  struct Executed {
    v1::BuildResponse response;
    std::vector<Answer> prepared;
    std::string doubtful_toolchain;
  };

  absl::StatusOr<v1::BuildResponse> Serve(const v1::BuildRequest& request, Caller::Terms terms,
                                          Peer& peer, std::vector<v1::Unconfirmed>& unconfirmed);
  absl::StatusOr<Executed> ExecuteWithAnyLinker(const v1::BuildRequest& request, Caller& caller,
                                                CacheSearch& search);
  absl::StatusOr<Executed> Execute(const v1::BuildRequest& request, Caller& caller,
                                   CacheSearch& search, absl::Span<const std::string> passed_over);
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const v1::BuildRequest& request, Caller& caller,
                                                 absl::Span<const std::string> passed_over);
  void Remember(const v1::BuildRequest& request, const Caller& caller, absl::Span<const Job> jobs,
                absl::Span<const Answer> answers);
  void AwaitUploads(const Caller& caller, absl::Span<const Job> jobs,
                    absl::Span<const Answer> answers) const;
  void Count(const v1::BuildResponse& response, absl::Span<const Answer> prepared);

  const Config config_;
  const std::unique_ptr<Tiers> tiers_;
  DigestMemo digests_;
  Counters counters_;
  Workers workers_;
  ToolchainSet toolchains_;
  JobRunner runner_;
  Scheduler scheduler_;
  // Last, since it makes requests of its own.
  std::optional<CompileAhead> ahead_;
};

}  // namespace cubind
