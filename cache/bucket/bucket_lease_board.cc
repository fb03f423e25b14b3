#include "cache/bucket/bucket_lease_board.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr char kLeaseKind = 'j';
constexpr char kVersionKind = 'v';
constexpr size_t kMaxCallsAtOnce = 16;

// The two times behind an age are in whole seconds.
bool IsLive(const ObjectReply& lease) {
  return !lease.body.empty() &&
         std::chrono::seconds(std::abs(lease.age_seconds) + 1) < LeaseBoard::kLifetime;
}

void AtOnce(size_t count, absl::FunctionRef<void(size_t)> call) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) call(i);
  };
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < std::min(count, kMaxCallsAtOnce)) others.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer take longer.
  }
  work();
}

}  // namespace

// Both are read before the results are searched, which is all that the order must give.
absl::StatusOr<LeaseBoard::State> BucketLeaseBoard::Look(const Digest& task_key,
                                                         const Digest& job_key) {
  absl::StatusOr<ObjectReply> read[2];
  AtOnce(2, [&](size_t i) {
    read[i] = i == 0 ? Read(kVersionKind, task_key) : Read(kLeaseKind, job_key);
  });
  for (const auto& each : read) CUBIND_RETURN_IF_ERROR(each.status());
  return State{read[0]->body, IsLive(*read[1])};
}

absl::StatusOr<LeaseBoard::State> BucketLeaseBoard::Take(const Digest& task_key,
                                                         const Holder& holder) {
  absl::Status taken = has_conditions_ ? Write(holder.job_key, holder.token, "", Urgency::kAwaited)
                                       : absl::AbortedError("");
  if (absl::IsAborted(taken)) {
    CUBIND_ASSIGN_OR_RETURN(const ObjectReply lease, Read(kLeaseKind, holder.job_key));
    // The first write may have been made twice.
    if (lease.body == holder.token) {
      taken = absl::OkStatus();
    } else if (!IsLive(lease)) {
      taken = Write(holder.job_key, holder.token, lease.etag, Urgency::kAwaited);
    }
  }
  if (!absl::IsAborted(taken)) CUBIND_RETURN_IF_ERROR(taken);
  CUBIND_ASSIGN_OR_RETURN(const ObjectReply version, Read(kVersionKind, task_key));
  return State{version.body, !taken.ok()};
}

void BucketLeaseBoard::Renew(const std::vector<Holder>& holders) {
  AtOnce(holders.size(), [&](size_t i) {
    WriteIfHeld(holders[i], holders[i].token, Urgency::kAwaited).IgnoreError();
  });
}

void BucketLeaseBoard::Release(const Holder& holder) {
  // A renewal may have come between the read and the write.
  if (absl::IsAborted(WriteIfHeld(holder, "", Urgency::kBackground))) {
    WriteIfHeld(holder, "", Urgency::kBackground).IgnoreError();
  }
}

void BucketLeaseBoard::SetVersion(const Digest& task_key, const std::string& version) {
  client_.Run({"PUT", client_.KeyOf(kVersionKind, task_key), version}, Urgency::kBackground)
      .IgnoreError();
}

absl::StatusOr<std::vector<bool>> BucketLeaseBoard::AreHeld(const std::vector<Digest>& job_keys) {
  std::vector<absl::StatusOr<ObjectReply>> leases(job_keys.size());
  AtOnce(job_keys.size(), [&](size_t i) { leases[i] = Read(kLeaseKind, job_keys[i]); });
  CUBIND_RETURN_IF_ERROR(client_.health());
  std::vector<bool> held;
  held.reserve(leases.size());
  for (const auto& lease : leases) held.push_back(!lease.ok() || IsLive(*lease));
  return held;
}

absl::StatusOr<ObjectReply> BucketLeaseBoard::Read(char kind, const Digest& key, Urgency urgency) {
  absl::StatusOr<ObjectReply> reply = client_.Run({"GET", client_.KeyOf(kind, key)}, urgency);
  return absl::IsNotFound(reply.status()) ? ObjectReply() : std::move(reply);
}

absl::Status BucketLeaseBoard::Write(const Digest& job_key, const std::string& text,
                                     const std::string& etag, Urgency urgency) {
  const ObjectRequest plain{"PUT", client_.KeyOf(kLeaseKind, job_key), text};
  if (has_conditions_) {
    ObjectRequest conditional = plain;
    conditional.condition = etag.empty() ? "If-None-Match" : "If-Match";
    conditional.condition_value = etag.empty() ? "*" : etag;
    absl::Status status = client_.Run(conditional, urgency).status();
    if (!absl::IsUnimplemented(status)) return status;
  }
  CUBIND_RETURN_IF_ERROR(client_.Run(plain, urgency).status());
  has_conditions_ = false;
  return absl::OkStatus();
}

absl::Status BucketLeaseBoard::WriteIfHeld(const Holder& holder, const std::string& text,
                                           Urgency urgency) {
  CUBIND_ASSIGN_OR_RETURN(const ObjectReply lease, Read(kLeaseKind, holder.job_key, urgency));
  if (lease.body != holder.token) return absl::OkStatus();
  return Write(holder.job_key, text, lease.etag, urgency);
}

}  // namespace cubind
