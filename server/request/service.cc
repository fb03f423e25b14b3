#include "server/request/service.h"

#include <algorithm>
#include <exception>
#include <functional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "server/request/resolver.h"
#include "server/tool/tool.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 3;

bool IsFresh(const Answer& answer) {
  return answer.origin == v1::ORIGIN_COMPILED || answer.origin == v1::ORIGIN_JOINED;
}

// Of the results that jobs gave. The search has made room for those that it read.
uint64_t FreshBytes(absl::Span<const Answer> answers) {
  uint64_t bytes = 0;
  for (const Answer& answer : answers) {
    const Verdict* verdict = answer.outcome->built();
    if (verdict == nullptr || !IsFresh(answer)) continue;
    for (const Blob& output : verdict->outputs) bytes += output.size();
  }
  return bytes;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Service>> Service::Start(Config config,
                                                        std::unique_ptr<Tiers> tiers) {
  auto service = std::make_unique<Service>(std::move(config), std::move(tiers));
  CUBIND_RETURN_IF_ERROR(service->toolchains_.Start());
  return service;
}

Service::Service(Config config, std::unique_ptr<Tiers> tiers)
    : config_(std::move(config)),
      tiers_(std::move(tiers)),
      digests_(config_.cache_folder),
      workers_(config_),
      toolchains_(config_, tiers_->local(), digests_, std::bind_front(&Workers::Try, &workers_)),
      runner_(config_, workers_, *tiers_, counters_),
      scheduler_(config_.workers, config_.limits.max_queue) {
  if (config_.no_compile_ahead) return;
  const auto guess = [this](const v1::BuildRequest& request, Caller::Terms terms,
                            Peer& peer) -> absl::StatusOr<v1::BuildResponse> {
    try {
      return Build(request, std::move(terms), peer);
    } catch (const std::exception&) {
      return absl::ResourceExhaustedError("");  // Of memory or threads. Nobody waits for it.
    }
  };
  ahead_.emplace(tiers_->local(), config_.workers, guess);
}

absl::StatusOr<v1::BuildResponse> Service::Build(const v1::BuildRequest& request,
                                                 Caller::Terms terms, Peer& peer) {
  std::vector<v1::Unconfirmed> none;
  return Serve(request, std::move(terms), peer, none);
}

absl::StatusOr<v1::LookupResponse> Service::Lookup(const v1::BuildRequest& request,
                                                   std::shared_ptr<Layers> layers, Peer& peer) {
  std::vector<v1::Unconfirmed> unconfirmed;
  absl::StatusOr<v1::BuildResponse> hits =
      Serve(request, {.is_lookup = true, .layers = std::move(layers)}, peer, unconfirmed);
  if (!hits.ok() && !absl::IsNotFound(hits.status())) return hits.status();
  v1::LookupResponse response;
  if (hits.ok()) {
    *response.mutable_response() = *std::move(hits);
  } else {
    *response.mutable_limits() = size_limits();
    for (v1::Unconfirmed& list : unconfirmed) *response.add_unconfirmed() = std::move(list);
  }
  return response;
}

absl::Status Service::Reject(const v1::RejectRequest& request, Layers& layers,
                             absl::string_view client) {
  absl::Status status;
  for (const std::string& bytes : request.receipts()) {
    const std::optional<Receipt> receipt = Receipt::FromBytes(bytes);
    if (!receipt) return absl::InvalidArgumentError("a receipt is not one that a server gave");
    LogWarning(absl::StrCat("the result ", receipt->key.Hex(), " is not served any more: ",
                            Printable(client.substr(0, 200)), " found it wrong"));
    status.Update(tiers_->Reject(layers, *receipt));
  }
  return status;
}

v1::SizeLimits Service::size_limits() const {
  v1::SizeLimits limits;
  limits.set_max_file_size(config_.limits.max_file_size);
  limits.set_max_request_size(config_.limits.max_request_size);
  return limits;
}

absl::StatusOr<v1::BuildResponse> Service::Serve(const v1::BuildRequest& request,
                                                 Caller::Terms terms, Peer& peer,
                                                 std::vector<v1::Unconfirmed>& unconfirmed) {
  terms.utc_offset_seconds = request.utc_offset_seconds();
  terms.accepts_paths = request.accepts_paths();
  if (!terms.is_background) terms.program = request.program();
  if (!terms.layers) terms.layers = tiers_->OwnLayers();
  const auto caller =
      std::make_shared<Caller>(std::move(terms), peer, tiers_->local(), digests_, config_.limits);
  const absl::Cleanup leave = [&] { caller->Leave(); };
  for (const v1::Observations& offer : request.offers()) {
    CUBIND_RETURN_IF_ERROR(caller->files().AcceptOffer(offer));
  }
  for (int attempt = 1;; ++attempt) {
    CacheSearch search(*tiers_, *caller, request);
    absl::StatusOr<Executed> done = ExecuteWithAnyLinker(request, *caller, search);
    unconfirmed = std::move(search.unconfirmed());
    if (done.ok()) {
      if (!caller->terms().is_background) Count(done->response, done->prepared);
      return std::move(done->response);
    }
    // ABORTED says that the toolchain changed or died under a job. The next plan has a new one.
    if (!absl::IsAborted(done.status())) return done.status();
    if (attempt == kMaxAttempts) return absl::InternalError(done.status().message());
  }
}

// A link that fails goes to the other linkers in turn. If none does better, the first one's errors
// count. Else the cache keeps which were passed over, so that a look-up finds the result.
absl::StatusOr<Service::Executed> Service::ExecuteWithAnyLinker(const v1::BuildRequest& request,
                                                                Caller& caller,
                                                                CacheSearch& search) {
  absl::StatusOr<Executed> first = Execute(request, caller, search, {});
  if (!request.has_link()) return first;
  const auto key_of_hint = [&] {
    return Hasher().Field("linkers passed over", request.link().SerializeAsString()).Finish();
  };
  std::vector<std::string> passed_over;
  if (caller.terms().is_lookup && absl::IsNotFound(first.status())) {
    const records::List hint = tiers_->local().GetList(key_of_hint());
    if (hint.items().empty()) return first;
    passed_over = absl::StrSplit(hint.items(0), ' ');
    absl::StatusOr<Executed> found = Execute(request, caller, search, passed_over);
    return found.ok() ? std::move(found) : std::move(first);
  }
  for (std::string id = first.ok() ? first->doubtful_toolchain : ""; !id.empty();) {
    passed_over.push_back(id);
    absl::StatusOr<Executed> next = Execute(request, caller, search, passed_over);
    if (next.ok() && std::ranges::all_of(next->response.results(), &v1::Result::succeeded)) {
      tiers_->local().AddToList(key_of_hint(), absl::StrJoin(passed_over, " "), 1);
      return next;
    }
    id = next.ok() ? next->doubtful_toolchain : "";
  }
  return first;
}

// A request, from top to bottom. To resolve a job is to search for it, else to run it once and
// store it.
absl::StatusOr<Service::Executed> Service::Execute(const v1::BuildRequest& request, Caller& caller,
                                                   CacheSearch& search,
                                                   absl::Span<const std::string> passed_over) {
  // Nobody must wait for a result that this host cannot share.
  const Tier* shared = caller.layers().shared();
  Leases* leases =
      shared != nullptr && shared->seal().can_sign() ? caller.layers().leases() : nullptr;
  Resolver resolver(search, scheduler_, leases, std::bind_front(&JobRunner::Run, &runner_), caller);
  CUBIND_ASSIGN_OR_RETURN(const std::unique_ptr<Plan> plan, MakePlan(request, caller, passed_over));
  CUBIND_ASSIGN_OR_RETURN(const auto prepared, resolver.Resolve(plan->preparations()));
  CUBIND_ASSIGN_OR_RETURN(const absl::Span<const Job> jobs, plan->Jobs(prepared));
  CUBIND_ASSIGN_OR_RETURN(const auto answers, resolver.Resolve(jobs));
  Remember(request, caller, plan->preparations(), prepared);
  Remember(request, caller, jobs, answers);
  AwaitUploads(caller, plan->preparations(), prepared);
  AwaitUploads(caller, jobs, answers);
  caller.blobs().DropLarge();  // The response will be one more copy of what may be very large.
  caller.AwaitRoomFor(FreshBytes(answers));
  CUBIND_ASSIGN_OR_RETURN(v1::BuildResponse response, plan->Respond(answers));
  return Executed{std::move(response), prepared, plan->doubtful_toolchain()};
}

absl::StatusOr<std::unique_ptr<Plan>> Service::MakePlan(const v1::BuildRequest& request,
                                                        Caller& caller,
                                                        absl::Span<const std::string> passed_over) {
  const Tool* tool = Tool::For(request);
  if (tool == nullptr) {
    return absl::InvalidArgumentError(
        "the request is neither a compile nor a link, nor for a deposit");
  }
  const bool is_lookup = caller.terms().is_lookup;
  const auto accept = [&](const v1::Blob& blob, absl::string_view name) {
    return caller.blobs().Accept(blob, name);
  };
  const auto choose = [&](const v1::ToolchainChoice& choice, const ToolchainNeeds& needs) {
    return toolchains_.Choose(choice, needs, request.toolkits(), is_lookup);
  };
  return tool->MakePlan(request,
                        {config_.limits, config_.salt, is_lookup, accept, choose, passed_over});
}

void Service::Remember(const v1::BuildRequest& request, const Caller& caller,
                       absl::Span<const Job> jobs, absl::Span<const Answer> answers) {
  const Caller::Terms& terms = caller.terms();
  if (terms.is_background || !ahead_) return;
  for (size_t i = 0; i < jobs.size(); ++i) ahead_->Note(terms, request, jobs[i], answers[i]);
}

// A program goes on while its results are uploaded, unless its daemon may end with its container
// unflushed. For any other client, the request is the whole job.
void Service::AwaitUploads(const Caller& caller, absl::Span<const Job> jobs,
                           absl::Span<const Answer> answers) const {
  Errands* uploads = caller.layers().uploads();
  const v1::Program& program = caller.terms().program;
  const bool goes_on = config_.on_demand ? program.flushes() : !program.command().empty();
  if (uploads == nullptr || goes_on) return;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (IsFresh(answers[i]) && !uploads->Await(jobs[i].key)) return;
  }
}

void Service::Count(const v1::BuildResponse& response, absl::Span<const Answer> prepared) {
  const auto count_saving = [&](v1::Origin origin, double seconds) {
    if (origin != v1::ORIGIN_COMPILED) counters_.Add(v1::Stats::kSecondsSavedFieldNumber, seconds);
  };
  for (const Answer& answer : prepared) {
    count_saving(answer.origin, answer.outcome->verdict()->entry.build_seconds());
  }
  for (const v1::Result& result : response.results()) {
    count_saving(result.origin(), result.build_seconds());
    if (result.origin() == v1::ORIGIN_COMPILED) {
      counters_.Add(v1::Stats::kMissesFieldNumber);
    } else if (result.origin() == v1::ORIGIN_JOINED) {
      counters_.Add(v1::Stats::kJoinsFieldNumber);
    } else {
      counters_.AddHit(result.origin());
      workers_.spare_cores().NoteHit();
    }
  }
}

}  // namespace cubind
