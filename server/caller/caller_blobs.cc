#include "server/caller/caller_blobs.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kLarge = size_t{4} << 20;

}  // namespace

absl::StatusOr<Digest> CallerBlobs::Accept(const v1::Blob& blob, absl::string_view name) {
  const std::optional<Digest> named = Digest::FromBytes(blob.digest());
  if (!blob.digest().empty() && !named) {
    return absl::InvalidArgumentError(
        absl::StrCat("the digest of ", name, " is not 32 bytes long"));
  }
  if (named && blob.data().empty()) {
    Expect({*named, std::string(name)});
    return *named;
  }
  CUBIND_RETURN_IF_ERROR(Admit(name, blob.data().size()));
  const Blob content(blob.data());
  CUBIND_RETURN_IF_ERROR(Take(content, named, name));
  return content.digest();
}

absl::Status CallerBlobs::UploadMissing() {
  std::vector<WantedBlob> missing = std::exchange(unchecked_, {});
  absl::flat_hash_set<Digest> seen;
  std::erase_if(missing, [&](const WantedBlob& blob) {
    return !seen.insert(blob.digest).second || FindHeld(blob.digest) || cache_.HasBlob(blob.digest);
  });
  return Upload(missing);
}

absl::StatusOr<std::vector<Blob>> CallerBlobs::TakeOutputs(absl::Span<const WantedBlob> wanted) {
  std::vector<WantedBlob> missing;
  absl::flat_hash_set<Digest> seen;
  for (const WantedBlob& blob : wanted) {
    if (seen.insert(blob.digest).second && !FindHeld(blob.digest)) missing.push_back(blob);
  }
  CUBIND_RETURN_IF_ERROR(Upload(missing));
  {
    const auto is_output = [&](const Blob& blob) { return seen.contains(blob.digest()); };
    std::erase_if(unshared_, is_output);
    const absl::MutexLock lock(&mutex_);
    std::erase_if(unkept_, is_output);
  }
  std::vector<Blob> blobs;
  for (const WantedBlob& blob : wanted) blobs.push_back(FindHeld(blob.digest).value_or(Blob()));
  return blobs;
}

void CallerBlobs::DropLarge() {
  const absl::MutexLock lock(&mutex_);
  absl::erase_if(held_, [](const auto& held) { return held.second.size() >= kLarge; });
  unkept_.clear();
}

void CallerBlobs::Keep() {
  std::vector<Blob> blobs;
  {
    const absl::MutexLock lock(&mutex_);
    blobs.swap(unkept_);
  }
  cache_.PutBlobs(blobs);
}

absl::StatusOr<Blob> CallerBlobs::Fetch(const Digest& digest, absl::string_view name) {
  if (std::optional<Blob> blob = FindHeld(digest)) return *blob;
  if (std::optional<Blob> blob = cache_.GetBlob(digest)) return *blob;
  // The second step is for a blob that the cache had, and has lost since.
  CUBIND_RETURN_IF_ERROR(conversation_.Run([this, wanted = WantedBlob{digest, std::string(name)}] {
    CUBIND_RETURN_IF_ERROR(UploadMissing());
    return FindHeld(wanted.digest) ? absl::OkStatus() : Upload({wanted});
  }));
  if (std::optional<Blob> blob = FindHeld(digest)) return *blob;
  return absl::CancelledError("the request has ended");
}

absl::Status CallerBlobs::Upload(absl::Span<const WantedBlob> wanted) {
  if (wanted.empty()) return absl::OkStatus();
  const auto admit = [this](const WantedBlob& blob, uint64_t size) {
    conversation_.mailbox.NoteProgress();
    return Admit(blob.name, size);
  };
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Blob> blobs,
                          conversation_.peer.AskBlobs(wanted, admit));
  for (size_t i = 0; i < wanted.size(); ++i) {
    CUBIND_RETURN_IF_ERROR(Take(blobs[i], wanted[i].digest, wanted[i].name));
  }
  return absl::OkStatus();
}

absl::Status CallerBlobs::Admit(absl::string_view name, uint64_t size) {
  CUBIND_RETURN_IF_ERROR(CheckFileSize(conversation_.limits, name, size));
  received_bytes_ += size;
  // Each job holds what it really reads to the limit itself.
  const uint64_t guesses = std::min(received_bytes_, GuessAllowance(conversation_.limits));
  return CheckRequestSize(conversation_.limits, received_bytes_ - guesses);
}

absl::Status CallerBlobs::Take(const Blob& blob, const std::optional<Digest>& named,
                               absl::string_view name) {
  if (named && *named != blob.digest()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the bytes of ", name, " do not match their digest"));
  }
  unshared_.push_back(blob);
  const absl::MutexLock lock(&mutex_);
  unkept_.push_back(blob);
  held_.try_emplace(blob.digest(), blob);
  return absl::OkStatus();
}

std::optional<Blob> CallerBlobs::FindHeld(const Digest& digest) {
  if (static const Blob empty; digest == empty.digest()) return empty;
  const absl::MutexLock lock(&mutex_);
  const auto found = held_.find(digest);
  return found == held_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace cubind
