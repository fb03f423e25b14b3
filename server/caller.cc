#include "server/caller.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr absl::Duration kMaxPatience = absl::Seconds(10);
// How soon a request notices that its client has gone.
constexpr absl::Duration kLivenessPeriod = absl::Milliseconds(100);

}  // namespace

absl::StatusOr<Digest> Caller::Accept(const v1::Blob& blob, absl::string_view name) {
  const std::optional<Digest> named = Digest::FromBytes(blob.digest());
  if (!blob.digest().empty() && !named) {
    return absl::InvalidArgumentError(
        absl::StrCat("the digest of ", name, " is not 32 bytes long"));
  }
  if (named && blob.data().empty()) {
    if (!terms_.is_lookup) unchecked_.push_back({*named, std::string(name)});
    return *named;
  }
  CUBIND_RETURN_IF_ERROR(Admit(name, blob.data().size()));
  const Blob content(blob.data());
  if (named && *named != content.digest()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the bytes of ", name, " do not match their digest"));
  }
  Hold(content);
  unsaved_.push_back(content);
  return content.digest();
}

absl::Status Caller::Accept(const v1::Observations& observations) {
  for (const v1::Observation& file : observations.files()) {
    if (auto digest = Digest::FromBytes(file.digest()))
      unchecked_.push_back({*digest, file.path()});
  }
  const absl::MutexLock lock(&mutex_);
  return files_[observations.source()].Add(observations);
}

void Caller::Hold(const Blob& blob) {
  const absl::MutexLock lock(&mutex_);
  held_.try_emplace(blob.digest(), blob);
}

void Caller::DropBlobs() {
  const absl::MutexLock lock(&mutex_);
  held_.clear();
}

absl::Status Caller::UploadMissingBlobs() {
  std::vector<WantedBlob> missing = std::exchange(unchecked_, {});
  absl::flat_hash_set<Digest> seen;
  std::erase_if(missing, [&](const WantedBlob& blob) {
    return !seen.insert(blob.digest).second || FindHeld(blob.digest) || cache_.HasBlob(blob.digest);
  });
  return Upload(missing);
}

absl::StatusOr<Digest> Caller::ManifestDigest(uint32_t source, const v1::ProbeList& list) {
  v1::FileQuestion question;
  question.set_source(source);
  for (const v1::Probe& probe : list.probes()) {
    if (!FindFile(source, probe)) *question.mutable_list()->add_probes() = probe;
  }
  if (question.has_list()) CUBIND_RETURN_IF_ERROR(AskFiles(question));
  ManifestHasher hasher;
  for (const v1::Probe& probe : list.probes()) {
    hasher.Add(probe.path(), probe.read(), FindFile(source, probe).value_or(FileState()));
  }
  return hasher.Finish();
}

absl::Status Caller::ServeUntil(const std::function<bool()>& is_done) {
  // Storing waits until here, so that the job need not wait for it.
  cache_.PutBlobs(std::exchange(unsaved_, {}));
  while (!is_done()) {
    if (peer_.IsGone()) return absl::CancelledError("the client has gone");
    CUBIND_RETURN_IF_ERROR(mailbox_.Serve(kLivenessPeriod));
    cache_.PutBlobs(std::exchange(unsaved_, {}));
  }
  return absl::OkStatus();
}

absl::StatusOr<FileState> Caller::Observe(uint32_t source, const v1::Probe& probe) {
  if (std::optional<FileState> state = FindFile(source, probe)) return *state;
  v1::FileQuestion question;
  question.set_source(source);
  *question.mutable_list()->add_probes() = probe;
  const auto ask = [this, question] {
    // Another target's job may have asked meanwhile.
    return FindFile(question.source(), question.list().probes(0)) ? absl::OkStatus()
                                                                  : AskFiles(question);
  };
  CUBIND_RETURN_IF_ERROR(mailbox_.Run(ask, Patience()));
  return FindFile(source, probe).value_or(FileState());
}

absl::StatusOr<Blob> Caller::Fetch(const Digest& digest, absl::string_view name) {
  if (std::optional<Blob> blob = FindHeld(digest)) return *blob;
  if (std::optional<Blob> blob = cache_.GetBlob(digest)) return *blob;
  // The second step is for a blob that the cache had, and has lost since.
  const auto upload = [this, wanted = WantedBlob{digest, std::string(name)}] {
    CUBIND_RETURN_IF_ERROR(UploadMissingBlobs());
    return FindHeld(wanted.digest) ? absl::OkStatus() : Upload({wanted});
  };
  CUBIND_RETURN_IF_ERROR(mailbox_.Run(upload, Patience()));
  return FindHeld(digest).value_or(Blob());
}

absl::Status Caller::AskFiles(const v1::FileQuestion& question) {
  CUBIND_ASSIGN_OR_RETURN(v1::Observations answer, peer_.AskFiles(question));
  answer.set_source(question.source());
  CUBIND_RETURN_IF_ERROR(Accept(answer));
  for (const v1::Probe& probe : question.list().probes()) {
    if (!FindFile(question.source(), probe)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the client did not answer about ", probe.path()));
    }
  }
  return absl::OkStatus();
}

absl::Status Caller::Upload(absl::Span<const WantedBlob> wanted) {
  if (wanted.empty()) return absl::OkStatus();
  const auto admit = [this](const WantedBlob& blob, uint64_t size) {
    mailbox_.NoteProgress();
    return Admit(blob.name, size);
  };
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Blob> blobs, peer_.AskBlobs(wanted, admit));
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (blobs[i].digest() != wanted[i].digest) {
      return absl::InvalidArgumentError(
          absl::StrCat("the bytes of ", wanted[i].name, " do not match their digest"));
    }
    Hold(blobs[i]);
    unsaved_.push_back(blobs[i]);
  }
  return absl::OkStatus();
}

absl::Status Caller::Admit(absl::string_view name, uint64_t size) {
  CUBIND_RETURN_IF_ERROR(CheckFileSize(limits_, name, size));
  received_bytes_ += size;
  return CheckRequestSize(limits_, received_bytes_);
}

std::optional<FileState> Caller::FindFile(uint32_t source, const v1::Probe& probe) {
  const absl::MutexLock lock(&mutex_);
  return files_[source].Find(probe.path(), probe.read());
}

std::optional<Blob> Caller::FindHeld(const Digest& digest) {
  if (static const Blob empty; digest == empty.digest()) return empty;
  const absl::MutexLock lock(&mutex_);
  const auto found = held_.find(digest);
  return found == held_.end() ? std::nullopt : std::optional(found->second);
}

absl::Duration Caller::Patience() const { return std::min(kMaxPatience, limits_.job_timeout); }

}  // namespace cubind
