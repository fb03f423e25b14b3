#include "server/service.h"

#include <unistd.h>

#include <algorithm>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "base/version.h"
#include "server/plan.h"
#include "server/results.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 3;
constexpr uint32_t kDefaultExplained = 20;

absl::Status LinkAll(const Plan& plan, absl::Span<const Answer> sources, Caller& caller,
                     Resolver& resolver, v1::BuildResponse& response) {
  std::vector<Job> links;
  std::vector<v1::Result*> results;
  const size_t count = plan.sources_per_target();
  for (size_t target = 0; target < plan.targets().size(); ++target) {
    const absl::Span<const Answer> own = sources.subspan(target * count, count);
    v1::Result& result = *response.add_results();
    result.set_target(plan.targets()[target].Name());
    CUBIND_RETURN_IF_ERROR(AddSourceFragments(
        absl::MakeSpan(plan.compiles()).subspan(target * count, count), own, result));
    const auto failed =
        std::ranges::find_if(own, [](const Answer& source) { return !source.outcome->succeeded; });
    if (failed != own.end()) {
      result.set_origin(failed->origin);
      continue;
    }
    CUBIND_ASSIGN_OR_RETURN(links.emplace_back(), plan.LinkJob(target, own, caller));
    results.push_back(&result);
  }
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Answer> answers, resolver.Resolve(links));
  // The response will be one more copy of what may be very large.
  caller.DropBlobs();
  for (size_t i = 0; i < links.size(); ++i)
    CUBIND_RETURN_IF_ERROR(FillResult(links[i], answers[i], *results[i]));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Service>> Service::Start(const Config& config) {
  auto opening =
      std::async(std::launch::async, LocalStore::Open, config.cache_folder, config.cache_size);
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<ToolchainSet> toolchains, ToolchainSet::Load(config));
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<LocalStore> store, opening.get());
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<SharedTier> shared, SharedTier::Open(config));
  return std::make_unique<Service>(config, std::move(store), std::move(toolchains),
                                   std::move(shared));
}

Service::Service(Config config, std::unique_ptr<LocalStore> store,
                 std::unique_ptr<ToolchainSet> toolchains, std::unique_ptr<SharedTier> shared)
    : config_(std::move(config)),
      store_(std::move(store)),
      toolchains_(std::move(toolchains)),
      shared_(std::move(shared)),
      cache_(*store_),
      misses_(cache_),
      runner_(config_, cache_, counters_, misses_),
      scheduler_(config_.workers, config_.limits.max_queue) {}

absl::StatusOr<v1::BuildResponse> Service::Build(const v1::BuildRequest& request,
                                                 Caller::Terms terms, Peer& peer) {
  std::vector<v1::Unconfirmed> none;
  return Serve(request, std::move(terms), peer, none);
}

absl::StatusOr<v1::LookupResponse> Service::Lookup(const v1::BuildRequest& request) {
  Peer nobody;
  std::vector<v1::Unconfirmed> unconfirmed;
  absl::StatusOr<v1::BuildResponse> hits = Serve(request, {.is_lookup = true}, nobody, unconfirmed);
  if (!hits.ok() && !absl::IsNotFound(hits.status())) return hits.status();
  v1::LookupResponse response;
  if (hits.ok()) {
    *response.mutable_response() = *std::move(hits);
  } else {
    for (v1::Unconfirmed& list : unconfirmed) *response.add_unconfirmed() = std::move(list);
  }
  return response;
}

absl::StatusOr<v1::BuildResponse> Service::Serve(const v1::BuildRequest& request,
                                                 Caller::Terms terms, Peer& peer,
                                                 std::vector<v1::Unconfirmed>& unconfirmed) {
  const auto caller = std::make_shared<Caller>(std::move(terms), peer, cache_, config_.limits);
  const absl::Cleanup leave = [&] { caller->Leave(); };
  for (const v1::Observations& offer : request.offers())
    CUBIND_RETURN_IF_ERROR(caller->Accept(offer));
  for (int attempt = 1;; ++attempt) {
    CacheSearch search(cache_, *caller, request);
    Resolver resolver(scheduler_, runner_, search, shared_.get(), caller);
    absl::StatusOr<v1::BuildResponse> response = Execute(request, *caller, resolver);
    unconfirmed = std::move(search.unconfirmed());
    // ABORTED says that the toolchain changed or died under a job. The next plan has a new one.
    if (!absl::IsAborted(response.status())) return response;
    if (attempt == kMaxAttempts) return absl::InternalError(response.status().message());
  }
}

absl::StatusOr<v1::BuildResponse> Service::Execute(const v1::BuildRequest& request, Caller& caller,
                                                   Resolver& resolver) {
  CUBIND_ASSIGN_OR_RETURN(const Plan plan, Plan::Make(request, config_, *toolchains_, caller));
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Answer> answers, resolver.Resolve(plan.compiles()));
  v1::BuildResponse response;
  double source_seconds_saved = 0;
  if (request.has_link()) {
    CUBIND_RETURN_IF_ERROR(LinkAll(plan, answers, caller, resolver, response));
    for (const Answer& source : answers) {
      if (source.origin != v1::ORIGIN_COMPILED)
        source_seconds_saved += source.outcome->entry.build_seconds();
    }
  } else {
    for (size_t i = 0; i < answers.size(); ++i) {
      CUBIND_RETURN_IF_ERROR(FillResult(plan.compiles()[i], answers[i], *response.add_results()));
    }
  }
  if (!caller.terms().is_background) Count(response, source_seconds_saved);
  return response;
}

void Service::Count(const v1::BuildResponse& response, double source_seconds_saved) {
  counters_.seconds_saved += source_seconds_saved;
  for (const v1::Result& result : response.results()) {
    const v1::Origin origin = result.origin();
    ++(origin == v1::ORIGIN_COMPILED ? counters_.misses
       : origin == v1::ORIGIN_JOINED ? counters_.joins
                                     : counters_.hits);
    if (origin == v1::ORIGIN_SHARED_CACHE) ++counters_.shared_hits;
    if (origin != v1::ORIGIN_COMPILED) counters_.seconds_saved += result.build_seconds();
  }
}

v1::Stats Service::GetStats() {
  v1::Stats stats;
  stats.set_compiles(counters_.compiles);
  stats.set_links(counters_.links);
  stats.set_hits(counters_.hits);
  stats.set_shared_hits(counters_.shared_hits);
  stats.set_misses(counters_.misses);
  stats.set_joins(counters_.joins);
  stats.set_seconds_saved(counters_.seconds_saved);
  stats.set_code_errors(counters_.code_errors);
  stats.set_worker_crashes(counters_.worker_crashes);
  stats.set_job_timeouts(counters_.job_timeouts);
  stats.set_job_memory_kills(counters_.job_memory_kills);
  stats.set_round_trips(counters_.round_trips);
  stats.set_uploaded_bytes(counters_.uploaded_bytes);
  stats.set_precompiled_headers(counters_.precompiled_headers);
  stats.set_precompiled_header_uses(counters_.precompiled_header_uses);
  const LocalStore::Totals totals = store_->totals();
  stats.set_entries(totals.entries);
  stats.set_size_bytes(totals.bytes);
  stats.set_evicted_entries(totals.evicted_entries);
  stats.set_size_limit_bytes(store_->size_limit());
  stats.set_damaged_records(cache_.damaged_records() + (shared_ ? shared_->rejected_records() : 0));
  stats.set_store_failures(cache_.store_failures());
  stats.set_queued_jobs(scheduler_.queued());
  stats.set_running_jobs(scheduler_.running());
  return stats;
}

v1::Description Service::Describe() {
  v1::Description description;
  description.set_version(Version());
  description.set_process_id(getpid());
  description.set_cache_folder(config_.cache_folder);
  description.set_workers(config_.workers);
  toolchains_->Describe(description);
  if (const absl::Status health = store_->health(); !health.ok()) {
    description.add_problems(absl::StrCat("the cache cannot store results: ", health.message()));
  }
  if (const absl::Status health = shared_ ? shared_->health() : absl::OkStatus(); !health.ok()) {
    description.add_problems(std::string(health.message()));
  }
  return description;
}

v1::ExplainResponse Service::Explain(const v1::ExplainRequest& request) {
  return misses_.Explain(request.limit() == 0 ? kDefaultExplained : request.limit());
}

absl::StatusOr<v1::ClearResponse> Service::Clear() {
  CUBIND_ASSIGN_OR_RETURN(const uint64_t removed, store_->Clear());
  v1::ClearResponse response;
  response.set_removed_entries(removed);
  return response;
}

}  // namespace cubind
