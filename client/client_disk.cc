#include "client/client_disk.h"

namespace cubind {
namespace {

constexpr size_t kMaxRememberedScans = 50'000;

}  // namespace

Includes FileMemory::FindIncludes(const Digest& text) {
  const absl::MutexLock lock(&mutex_);
  const auto found = includes_.find(text);
  return found == includes_.end() ? nullptr : found->second;
}

Includes FileMemory::ScanAndRemember(const Blob& text) {
  auto includes = std::make_shared<const std::vector<Include>>(ScanIncludes(text.data()));
  const absl::MutexLock lock(&mutex_);
  if (includes_.size() >= kMaxRememberedScans) includes_.clear();
  return includes_[text.digest()] = includes;
}

Includes ClientDisk::IncludesOf(const std::string& path, const Digest& digest) {
  if (Includes known = memory_.FindIncludes(digest)) return known;
  const std::optional<Blob> text = observer_.Content(path, digest);
  return text ? memory_.ScanAndRemember(*text) : nullptr;
}

Includes ClientDisk::IncludesOf(const Blob& text) {
  Includes known = memory_.FindIncludes(text.digest());
  return known ? known : memory_.ScanAndRemember(text);
}

absl::StatusOr<Blob> ClientDisk::Fetch(absl::string_view digest_bytes) {
  const Digest digest = Digest::FromBytes(digest_bytes).value_or(Digest());
  if (const auto blob = blobs_.find(digest); blob != blobs_.end()) return blob->second;
  const auto path = paths_.find(digest);
  if (path == paths_.end()) {
    // Such as what a source fragment compiled to, which the server lost between two steps.
    return absl::AbortedError("the server asked for bytes that this request does not have");
  }
  if (std::optional<Blob> blob = observer_.Content(path->second, digest)) return *blob;
  return absl::AbortedError(path->second + " keeps changing while it is read");
}

}  // namespace cubind
