#include "client/service/files/client_disk.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/escaping.h"

namespace cubind {
namespace {

constexpr size_t kMaxRememberedScans = 50'000;
// Beside sending more, being asked for it costs nothing.
constexpr uint64_t kLargestGuess = uint64_t{4} << 20;

}  // namespace

Limits LimitsFrom(const v1::SizeLimits& told) {
  Limits limits{.max_file_size = kLargestReadableFile};
  if (told.max_file_size() == 0) return limits;
  limits.max_file_size = std::min(told.max_file_size(), kLargestReadableFile);
  limits.max_request_size = told.max_request_size();
  return limits;
}

Limits FileMemory::limits() {
  const absl::MutexLock lock(&mutex_);
  return limits_;
}

void FileMemory::set_limits(const Limits& limits) {
  const absl::MutexLock lock(&mutex_);
  limits_ = limits;
}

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

ClientDisk::ClientDisk(FileMemory& memory, const BuildSpec& spec)
    : memory_(memory),
      spec_(spec),
      observer_(FileMemory::digests(), spec.is_proxy),
      limits_(memory.limits()) {
  observer_.set_max_size(limits_.max_file_size);
}

absl::Status ClientDisk::HearLimits(const v1::SizeLimits& told) {
  const uint64_t earlier = std::exchange(limits_, LimitsFrom(told)).max_file_size;
  memory_.set_limits(limits_);
  observer_.set_max_size(limits_.max_file_size);
  if (limits_.max_file_size <= earlier || observer_.problems().empty()) return absl::OkStatus();
  return absl::AbortedError("the server's --max-file-size keeps changing");
}

bool ClientDisk::MayGuess(uint64_t size) {
  if (size > std::min(kLargestGuess, limits_.max_file_size) ||
      guessed_bytes_ + size > GuessAllowance(limits_)) {
    return false;
  }
  guessed_bytes_ += size;
  return true;
}

FileState ClientDisk::Observe(const std::string& path, bool read) {
  if (!MemoryFolders::Covers(path)) {
    FileState state = observer_.Observe(path, read);
    if (read && state.kind != FileKind::kMissing && !IsFixed(path)) read_only_fixed_files_ = false;
    return state;
  }
  const MemoryFolders::Node* node = FindInMemory(path);
  if (node == nullptr) return {};
  FileState state{node->is_folder ? FileKind::kDirectory : FileKind::kRegular, node->identity()};
  state.size = node->data.size();
  if (read && !node->is_folder) {
    const absl::string_view data(node->data.data(), node->data.size());
    const auto given = Digest::FromBytes(absl::HexStringToBytes(std::string(node->hex_digest)));
    state.digest = given ? *given : Digest::Of(data);
    Grant(Blob::Borrow(data, *state.digest));
  }
  return state;
}

const MemoryFolders::Node* ClientDisk::FindInMemory(const std::string& path) const {
  const bool may_be_there = spec_.memory_folders != nullptr && MemoryFolders::Covers(path);
  return may_be_there ? spec_.memory_folders->Find(path) : nullptr;
}

bool ClientDisk::IsFixed(const std::string& path) const {
  const auto plain = [&](const std::string& given) {
    return (std::filesystem::path(spec_.working_directory) / given / "").lexically_normal();
  };
  return std::ranges::any_of(spec_.fixed_folders, [&](const std::string& folder) {
    return plain(path).native().starts_with(plain(folder).native());
  });
}

Includes ClientDisk::IncludesOf(const std::string& path, const Digest& digest) {
  if (Includes known = memory_.FindIncludes(digest)) return known;
  if (const auto held = blobs_.find(digest); held != blobs_.end()) return IncludesOf(held->second);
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
