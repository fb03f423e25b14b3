#include "server/request/resolver.h"

#include <algorithm>
#include <list>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "cache/keys.h"
#include "server/caller/toolkit_files.h"
#include "server/tool/tool.h"

namespace cubind {
namespace {

constexpr int kMaxLostJobs = 3;
// After this, a job runs here whatever other replicas do. Errors and the results for other headers
// are of no use to it, and it would wait for each replica in turn.
constexpr int kMaxWaits = 2;
constexpr int kMaxDeferrals = 4;

// With `may_defer`, the work ends at once if another replica has got there first. The lease ends
// among the uploads, after that of the result.
Scheduler::Work UnderLease(Leases& leases, Errands& uploads, Leases::Sighting sighting,
                           bool may_defer, Scheduler::Work work) {
  return [&leases, &uploads, may_defer, sighting = std::move(sighting),
          work = std::move(work)](const std::function<bool()>& is_wanted) -> Outcome {
    uploads.Await(sighting.task_key);  // This host's last lease of the task would be in the way.
    auto lease = std::make_shared<Leases::Lease>(leases, sighting);
    if (lease->is_refused() && may_defer) return {Outcome::Deferred()};
    Outcome outcome = work(is_wanted);
    if (outcome.IsStored()) lease->NoteResultShared();
    uploads.Add(sighting.task_key, 0, [lease = std::move(lease)]() mutable { lease.reset(); });
    return outcome;
  };
}

Digest KeyOfNoOtherFlight() {
  std::random_device random;
  return Hasher().Number(random()).Number(random()).Number(random()).Number(random()).Finish();
}

}  // namespace

absl::StatusOr<std::vector<Answer>> Resolver::Resolve(absl::Span<const Job> jobs) {
  std::vector<Answer> answers(jobs.size());
  std::list<Pending> waiting;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Job& job = jobs[i];
    waiting.push_back({job, answers[i], job.joins_others ? job.key : KeyOfNoOtherFlight()});
  }
  const auto is_answered = [](const Pending& pending) { return pending.answer.outcome != nullptr; };
  const auto has_ended = [this](const Pending& pending) {
    if (pending.wait) return pending.wait->is_over();
    return pending.ticket && (pending.ticket->outcome() || HasWaitedInVain(pending));
  };
  const auto has_ticket = [](const Pending& pending) { return pending.ticket != nullptr; };
  const auto is_own = [](const Pending& pending) {
    return pending.ticket && pending.ticket->is_first() && !pending.job.tool->runs_on_client();
  };

  while (true) {
    for (Pending& pending : waiting) {
      if (pending.ticket || pending.wait) continue;
      const absl::Status status = FindOrJoin(pending);
      // The queue is full, so the rest of the jobs follow as those that are in it end.
      if (absl::IsResourceExhausted(status) && std::ranges::any_of(waiting, has_ticket)) break;
      CUBIND_RETURN_IF_ERROR(status);
    }
    waiting.remove_if(is_answered);
    if (waiting.empty()) return answers;
    if (caller_.terms().is_lookup) return absl::NotFoundError("");

    if (std::ranges::any_of(waiting, is_own))
      CUBIND_RETURN_IF_ERROR(caller_.blobs().UploadMissing());
    CUBIND_RETURN_IF_ERROR(
        caller_.ServeUntil([&] { return std::ranges::any_of(waiting, has_ended); }));
    for (Pending& pending : waiting) {
      if (has_ended(pending)) CUBIND_RETURN_IF_ERROR(Collect(pending));
    }
    waiting.remove_if(is_answered);
  }
}

absl::Duration Resolver::PatienceLeft(const Pending& pending) const {
  return pending.start + caller_.limits().job_timeout - absl::Now();
}

// A worker is held to the limit, but nothing holds another client to it.
bool Resolver::HasWaitedInVain(const Pending& pending) const {
  return pending.job.tool->runs_on_client() && !pending.ticket->is_first() &&
         PatienceLeft(pending) <= absl::ZeroDuration();
}

absl::Status Resolver::FindOrJoin(Pending& pending) {
  const Job& job = pending.job;
  const bool is_lookup = caller_.terms().is_lookup;
  while (!pending.ticket && !pending.answer.outcome) {
    const Scheduler::Claim claim{job.key, pending.flight_key, scheduler_.Epoch(job.key)};
    Leases::Sighting sighting{job.key, pending.flight_key};
    const auto look = [&] {
      if (leases_ != nullptr && !is_lookup) sighting = leases_->Look(job.key, pending.flight_key);
    };
    std::optional<Answer> hit;
    if (job.takes_stored) {
      CUBIND_ASSIGN_OR_RETURN(hit, search_.Find(job, look));
    } else {
      look();
    }
    if (hit) pending.answer = *hit;
    if (hit || is_lookup) break;

    const bool may_defer = pending.waits < kMaxWaits && pending.deferrals < kMaxDeferrals &&
                           PatienceLeft(pending) > absl::ZeroDuration();
    if (leases_ != nullptr && sighting.is_running_elsewhere && may_defer) {
      pending.wait = std::make_unique<Leases::Wait>(
          *leases_, pending.flight_key, PatienceLeft(pending), [this] { caller_.Wake(); });
      break;
    }
    Scheduler::Work work = [run = runner_, job, caller = caller_.shared_from_this()](
                               const std::function<bool()>& is_wanted) {
      return run(job, *caller, is_wanted);
    };
    if (leases_ != nullptr) {
      work =
          UnderLease(*leases_, *caller_.layers().uploads(), sighting, may_defer, std::move(work));
    }
    if (job.tool->runs_on_client()) {
      JoinOrRunOnClient(pending, claim, work);
    } else {
      CUBIND_ASSIGN_OR_RETURN(pending.ticket, scheduler_.Join(claim, caller_, std::move(work)));
      CUBIND_RETURN_IF_ERROR(LeaveWrongGuess(pending));
    }
  }
  return absl::OkStatus();
}

absl::Status Resolver::LeaveWrongGuess(Pending& pending) {
  const Scheduler::Ticket* ticket = pending.ticket.get();
  if (ticket == nullptr || ticket->is_first() || ticket->premise() == nullptr) {
    return absl::OkStatus();
  }
  CUBIND_ASSIGN_OR_RETURN(const auto other_files, OtherFiles(pending.job, *ticket->premise()));
  if (other_files && *other_files != pending.flight_key) {
    pending.ticket.reset();
    pending.flight_key = *other_files;
  }
  return absl::OkStatus();
}

void Resolver::JoinOrRunOnClient(Pending& pending, const Scheduler::Claim& claim,
                                 const Scheduler::Work& work) {
  auto ticket = scheduler_.JoinOrLead(claim, caller_, caller_.terms().may_deposit);
  if (!ticket.ok()) {
    const absl::Status refusal = absl::PermissionDeniedError(
        "the server takes deposits only with a token of --deposit-token-file");
    pending.answer = {std::make_shared<const Outcome>(Outcome::Of(refusal)), v1::ORIGIN_COMPILED};
    return;
  }
  pending.ticket = *std::move(ticket);
  if (!pending.ticket || !pending.ticket->is_first()) return;
  // The others must go on even if this thread runs out of memory.
  Outcome outcome = Outcome::Of(absl::CancelledError("the request has ended"));
  const absl::Cleanup finish = [&] { pending.ticket->Finish(std::move(outcome)); };
  outcome = work([] { return true; });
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
  if (!outcome) {
    pending.flight_key = KeyOfNoOtherFlight();
    return absl::OkStatus();
  }
  if (std::holds_alternative<Outcome::Deferred>(outcome->ending)) {
    ++pending.deferrals;
    return absl::OkStatus();
  }
  if (const auto* lost = std::get_if<Outcome::Abandoned>(&outcome->ending)) {
    const int tries = pending.job.tool->runs_on_client() ? 1 : kMaxLostJobs;
    return is_own && ++pending.lost_jobs == tries ? lost->status : absl::OkStatus();
  }
  if (!is_own) {
    CUBIND_ASSIGN_OR_RETURN(const auto other_files, OtherFiles(pending.job, outcome->recipe));
    if (other_files) {
      // Waiters whose files differ in the same way share the next job; the others run beside it.
      pending.flight_key = *other_files;
      return absl::OkStatus();
    }
  }
  pending.answer = {std::move(outcome), is_own ? v1::ORIGIN_COMPILED : v1::ORIGIN_JOINED};
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Digest>> Resolver::OtherFiles(const Job& job,
                                                           const records::Recipe& recipe) {
  CUBIND_ASSIGN_OR_RETURN(const Digest client, caller_.files().ManifestDigest(
                                                   job.source, ProbesOf(recipe.client_files())));
  CUBIND_ASSIGN_OR_RETURN(
      const Digest toolkit,
      ToolkitFiles(job, caller_).ManifestDigest(ProbesOf(recipe.toolkit_files())));
  if (client == ManifestDigest(recipe.client_files()) &&
      toolkit == ManifestDigest(recipe.toolkit_files())) {
    return std::nullopt;
  }
  return ResultKey(job.key, client, toolkit);
}

}  // namespace cubind
