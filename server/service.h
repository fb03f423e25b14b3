#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "cache/local_store.h"
#include "cache/result_cache.h"
#include "cubind/v1/cubind.pb.h"
#include "server/config.h"
#include "server/counters.h"
#include "server/job_runner.h"
#include "server/miss_log.h"
#include "server/peer.h"
#include "server/resolver.h"
#include "server/scheduler.h"
#include "server/shared_tier.h"
#include "server/toolchain_set.h"

namespace cubind {

// What cubind.proto promises, apart from the transport. Thread-safe.
class Service {
 public:
  static absl::StatusOr<std::unique_ptr<Service>> Start(const Config& config);
  Service(Config config, std::unique_ptr<LocalStore> store,
          std::unique_ptr<ToolchainSet> toolchains, std::unique_ptr<SharedTier> shared);

  absl::StatusOr<v1::BuildResponse> Build(const v1::BuildRequest& request, Caller::Terms terms,
                                          Peer& peer);
  absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request);

  v1::Stats GetStats();
  v1::Description Describe();
  v1::ExplainResponse Explain(const v1::ExplainRequest& request);
  absl::StatusOr<v1::ClearResponse> Clear();

  const Config& config() const { return config_; }
  ResultCache& cache() { return cache_; }
  Counters& counters() { return counters_; }
  ToolchainSet& toolchains() { return *toolchains_; }
  // Null without --shared-cache.
  const SharedTier* shared() const { return shared_.get(); }

 private:
  absl::StatusOr<v1::BuildResponse> Serve(const v1::BuildRequest& request, Caller::Terms terms,
                                          Peer& peer, std::vector<v1::Unconfirmed>& unconfirmed);
  absl::StatusOr<v1::BuildResponse> Execute(const v1::BuildRequest& request, Caller& caller,
                                            Resolver& resolver);
  void Count(const v1::BuildResponse& response, double source_seconds_saved);

  const Config config_;
  const std::unique_ptr<LocalStore> store_;
  const std::unique_ptr<ToolchainSet> toolchains_;
  const std::unique_ptr<SharedTier> shared_;
  Counters counters_;
  ResultCache cache_;
  MissLog misses_;
  JobRunner runner_;
  Scheduler scheduler_;
};

}  // namespace cubind
