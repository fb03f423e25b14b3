#include "server/resolver.h"

#include <algorithm>
#include <list>

#include "cache/keys.h"

namespace cubind {
namespace {

constexpr int kMaxLostJobs = 3;
// After this, a job runs here whatever other replicas do. Errors and the results for other headers
// are of no use to it, and it would wait for each replica in turn.
constexpr int kMaxWaits = 2;
constexpr int kMaxDeferrals = 4;

}  // namespace

absl::StatusOr<std::vector<Answer>> Resolver::Resolve(absl::Span<const Job> jobs) {
  std::vector<Answer> answers(jobs.size());
  std::list<Pending> waiting;
  for (size_t i = 0; i < jobs.size(); ++i) waiting.push_back({jobs[i], answers[i], jobs[i].key});
  const auto is_answered = [](const Pending& pending) { return pending.answer.outcome != nullptr; };
  const auto has_ended = [](const Pending& pending) {
    return pending.wait ? pending.wait->is_over() : pending.ticket->outcome() != nullptr;
  };
  const auto is_own = [](const Pending& pending) {
    return pending.ticket && pending.ticket->is_first();
  };

  while (true) {
    for (Pending& pending : waiting) {
      if (!pending.ticket && !pending.wait) CUBIND_RETURN_IF_ERROR(FindOrJoin(pending));
    }
    waiting.remove_if(is_answered);
    if (waiting.empty()) return answers;
    if (caller_->terms().is_lookup) return absl::NotFoundError("");

    if (std::ranges::any_of(waiting, is_own)) CUBIND_RETURN_IF_ERROR(caller_->UploadMissingBlobs());
    CUBIND_RETURN_IF_ERROR(
        caller_->ServeUntil([&] { return std::ranges::any_of(waiting, has_ended); }));
    for (Pending& pending : waiting) {
      if (has_ended(pending)) CUBIND_RETURN_IF_ERROR(Collect(pending));
    }
    waiting.remove_if(is_answered);
  }
}

absl::Status Resolver::FindOrJoin(Pending& pending) {
  const Job& job = pending.job;
  const bool is_lookup = caller_->terms().is_lookup;
  while (!pending.ticket) {
    const Scheduler::Claim claim{job.key, pending.flight_key, scheduler_.Epoch(job.key)};
    CUBIND_ASSIGN_OR_RETURN(std::optional<Answer> hit, search_.Find(job));
    Leases::Sighting sighting;
    // A look-up that has lists to confirm may yet be a local hit, which must not wait for Valkey.
    if (!hit && shared_ != nullptr && search_.unconfirmed().empty()) {
      if (!is_lookup) sighting = shared_->Look(job, pending.flight_key);
      CUBIND_ASSIGN_OR_RETURN(hit, shared_->Find(job, search_));
    }
    if (hit) pending.answer = *hit;
    if (hit || is_lookup) break;
    const bool may_defer = pending.waits < kMaxWaits && pending.deferrals < kMaxDeferrals;
    if (shared_ != nullptr && sighting.is_running_elsewhere && may_defer) {
      pending.wait = shared_->Await(sighting, *caller_);
      break;
    }
    Scheduler::Work work = [&runner = runner_, job,
                            caller = caller_](const std::function<bool()>& is_wanted) {
      return runner.Run(job, *caller, is_wanted);
    };
    if (shared_ != nullptr) work = shared_->UnderLease(sighting, may_defer, std::move(work));
    CUBIND_ASSIGN_OR_RETURN(pending.ticket, scheduler_.Join(claim, *caller_, std::move(work)));
  }
  return absl::OkStatus();
}

// Takes the outcome of a job that has ended, or leaves `pending` to try again.
absl::Status Resolver::Collect(Pending& pending) {
  if (pending.wait) {
    pending.wait.reset();
    ++pending.waits;
    return absl::OkStatus();
  }
  const bool is_own = pending.ticket->is_first();
  std::shared_ptr<const Outcome> outcome = pending.ticket->outcome();
  pending.ticket.reset();
  if (outcome->is_deferred) {
    ++pending.deferrals;
    return absl::OkStatus();
  }
  if (absl::IsCancelled(outcome->status)) {
    return is_own && ++pending.lost_jobs == kMaxLostJobs ? outcome->status : absl::OkStatus();
  }
  if (!is_own) {
    CUBIND_ASSIGN_OR_RETURN(
        const Digest own_files,
        caller_->ManifestDigest(pending.job.source, ProbesOf(outcome->client_files)));
    if (own_files != ManifestDigest(outcome->client_files)) {
      // Waiters whose files differ in the same way share the next job; the others run beside it.
      pending.flight_key = Hasher().Raw(pending.job.key.view()).Raw(own_files.view()).Finish();
      return absl::OkStatus();
    }
  }
  pending.answer = {std::move(outcome), is_own ? v1::ORIGIN_COMPILED : v1::ORIGIN_JOINED};
  return absl::OkStatus();
}

}  // namespace cubind
