#include "cache/folder/folder_lease_board.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr char kLease = 'j';
constexpr char kVersion = 'v';
constexpr char kHeir = 'h';
constexpr uint64_t kMaxText = 256;
constexpr size_t kMaxSeen = 10'000;

std::string LeaseText(const LeaseBoard::Holder& holder, uint64_t renewals) {
  return absl::StrCat(holder.token, " ", renewals);
}

bool Holds(const FolderFiles& files, const LeaseBoard::Holder& holder) {
  return absl::StartsWith(files.Read({kLease, holder.job_key}, kMaxText).value_or(""),
                          holder.token + " ");
}

// Of the hosts that find a lease lapsed, the one that creates its heir gets it. Gives
// ALREADY_EXISTS to the others.
absl::Status Inherit(const FolderFiles& files, const LeaseBoard::Holder& holder,
                     const std::string& lapsed) {
  const FolderFiles::Name lease{kLease, holder.job_key};
  const FolderFiles::Name heir{kHeir, holder.job_key};
  CUBIND_RETURN_IF_ERROR(files.Create(heir, LeaseText(holder, 0)));
  const absl::StatusOr<std::string> now = files.Read(lease, kMaxText);
  absl::Status status =
      now.ok() && *now == lapsed ? files.Rename(heir, lease) : absl::AlreadyExistsError("");
  if (!status.ok()) files.Remove(heir).IgnoreError();
  return status;
}

}  // namespace

absl::StatusOr<LeaseBoard::State> FolderLeaseBoard::Look(const Digest& task_key,
                                                         const Digest& job_key) {
  // A host that only reads the folder still waits for those that write.
  if (absl::Status usable = CheckUsable(); !usable.ok() && !absl::IsPermissionDenied(usable)) {
    return usable;
  }
  CUBIND_ASSIGN_OR_RETURN(std::string version, VersionOf(task_key));
  return State{std::move(version), IsLive(job_key, TextOf(job_key))};
}

absl::StatusOr<LeaseBoard::State> FolderLeaseBoard::Take(const Digest& task_key,
                                                         const Holder& holder) {
  CUBIND_RETURN_IF_ERROR(CheckUsable());
  absl::Status taken = guard_.Run([files = files_, holder] {
    return files.Create({kLease, holder.job_key}, LeaseText(holder, 0));
  });
  if (absl::IsAlreadyExists(taken)) {
    const absl::StatusOr<std::string> text = TextOf(holder.job_key);
    if (text.ok() && !IsLive(holder.job_key, text)) {
      taken = guard_.Run(
          [files = files_, holder, lapsed = *text] { return Inherit(files, holder, lapsed); });
    }
  }
  if (!taken.ok() && !absl::IsAlreadyExists(taken)) return taken;
  CUBIND_ASSIGN_OR_RETURN(std::string version, VersionOf(task_key));
  return State{std::move(version), !taken.ok()};
}

void FolderLeaseBoard::Renew(const std::vector<Holder>& holders) {
  const auto renew = [files = files_, holders, renewals = ++renewals_] {
    for (const Holder& holder : holders) {
      if (!Holds(files, holder)) continue;
      CUBIND_RETURN_IF_ERROR(files.Replace({kLease, holder.job_key}, LeaseText(holder, renewals)));
    }
    return absl::OkStatus();
  };
  const absl::MutexLock lock(&renewal_mutex_);
  guard_.Run(renew).IgnoreError();
}

void FolderLeaseBoard::Release(const Holder& holder) {
  const auto release = [files = files_, holder] {
    return Holds(files, holder) ? files.Remove({kLease, holder.job_key}) : absl::OkStatus();
  };
  const absl::ReaderMutexLock lock(&renewal_mutex_);
  guard_.Run(release).IgnoreError();
}

void FolderLeaseBoard::SetVersion(const Digest& task_key, const std::string& version) {
  if (!CheckUsable().ok()) return;
  const auto set = [files = files_, task_key, version] {
    return files.Replace({kVersion, task_key}, version);
  };
  guard_.Run(set).IgnoreError();
}

absl::StatusOr<std::vector<bool>> FolderLeaseBoard::AreHeld(const std::vector<Digest>& job_keys) {
  std::vector<bool> held;
  held.reserve(job_keys.size());
  for (const Digest& key : job_keys) held.push_back(IsLive(key, TextOf(key)));
  return held;
}

absl::Status FolderLeaseBoard::CheckUsable() {
  absl::Status usable = guard_.Run([files = files_]() -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(const bool can_move, files.CanMoveFiles());
    return can_move ? absl::OkStatus() : absl::UnimplementedError("it has no leases");
  });
  if (complain_ && (absl::IsUnavailable(usable) || absl::IsFailedPrecondition(usable))) {
    complain_(usable);
  }
  return usable;
}

bool FolderLeaseBoard::IsLive(const Digest& job_key, const absl::StatusOr<std::string>& text) {
  const auto now = std::chrono::steady_clock::now();
  const absl::MutexLock lock(&mutex_);
  if (!text.ok()) {
    seen_.erase(job_key);
    return false;
  }
  if (seen_.size() > kMaxSeen) seen_.clear();
  Seen& seen = seen_.try_emplace(job_key, Seen{*text, now}).first->second;
  if (seen.text != *text) seen = {*text, now};
  return now - seen.since < kLifetime;
}

absl::StatusOr<std::string> FolderLeaseBoard::VersionOf(const Digest& task_key) {
  return guard_.Run([files = files_, task_key]() -> absl::StatusOr<std::string> {
    return files.Read({kVersion, task_key}, kMaxText).value_or("");
  });
}

absl::StatusOr<std::string> FolderLeaseBoard::TextOf(const Digest& job_key) {
  return guard_.Run([files = files_, job_key] { return files.Read({kLease, job_key}, kMaxText); });
}

}  // namespace cubind
