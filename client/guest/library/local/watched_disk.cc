#include "client/guest/library/local/watched_disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>

#include "base/plain/encoding.h"
#include "base/plain/file_times.h"
#include "base/plain/files.h"
#include "client/guest/library/local/imports.h"
#include "cubind/error.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kNanoseconds = 1'000'000'000;
// The coarsest clock of a file system.
constexpr uint64_t kSettlingSeconds = 2;

thread_local WatchedDisk* current = nullptr;

std::string AsFolder(const std::string& path) { return (fs::path(path) / "").lexically_normal(); }

}  // namespace

Sighting::Stamp Sighting::StampOf(const std::string& path) {
  const std::optional<struct stat> info = StatusOfPath(path.c_str());
  if (!info) return {};
  return {info->st_mode & S_IFMT, S_ISREG(info->st_mode) ? FileStamp::Of(*info) : FileStamp()};
}

// Whole seconds are an image's made-up times, which the next image can have too.
bool Sighting::WillStampShowEdits() const {
  const auto changed = static_cast<uint64_t>(stamp_.second.changed_ns);
  const auto now = static_cast<uint64_t>(std::time(nullptr));
  if (changed % kNanoseconds == 0 || changed / kNanoseconds + kSettlingSeconds >= now) return false;
  const UniqueFd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  return file.valid() && ExposeEdits(file.get()) == EditsShow::kInStat;
}

std::optional<std::string> Sighting::Read() {
  const bool needs_hash = !hash_ && !WillStampShowEdits();
  std::optional<std::string> bytes = ReadWholeFile(path_);
  if (bytes && needs_hash) hash_ = std::hash<std::string>()(*bytes);
  return bytes;
}

bool Sighting::StillHolds() const {
  if (StampOf(path_) != stamp_) return false;
  if (!hash_) return true;
  const std::optional<std::string> bytes = ReadWholeFile(path_);
  return bytes && std::hash<std::string>()(*bytes) == hash_;
}

bool MentionsClock(std::string_view text) {
  return std::ranges::any_of(
      std::array{"__TIME__", "__DATE__", "__TIMESTAMP__"},
      [&](const char* macro) { return text.find(macro) != std::string_view::npos; });
}

void WatchedDisk::Attach(void* nvrtc) {
  const auto address = [](auto* function) { return reinterpret_cast<const void*>(function); };
  ReplaceImports(nvrtc, {{"__xstat", address(VersionedStatHook)},
                         {"__xstat64", address(VersionedStatHook)},
                         {"stat", address(StatHook)},
                         {"stat64", address(StatHook)},
                         {"fopen", address(OpenHook)},
                         {"fopen64", address(OpenHook)},
                         {"getcwd", address(WorkingDirectoryHook)}});
}

WatchedDisk::WatchedDisk(const SourceWork& source, std::string working_directory,
                         const std::vector<std::string>& toolkit_folders)
    : working_directory_(std::move(working_directory)) {
  for (const auto& [path, archive] : source.memory_folders) {
    if (!memory_.Mount(path, archive.data())) {
      throw Error(ErrorCode::kInvalidArgument, MemoryFolders::CannotMount(path));
    }
  }
  for (const std::string& folder : source.fixed_folders) {
    fixed_folders_.push_back(AsFolder(Anchored(folder)));
  }
  for (const std::string& folder : toolkit_folders) {
    toolkit_folders_.push_back(AsFolder(Anchored(folder)));
  }
  routine_paths_ = {source.name, "__nv_nvrtc_builtin_header.h", "__nv_name_map"};
  for (const NamedContent& header : source.headers) routine_paths_.push_back(header.name);
  for (std::string& path : routine_paths_) path = Anchored(path);
  current = this;
}

WatchedDisk::~WatchedDisk() { current = nullptr; }

bool WatchedDisk::IsFixed(const std::string& path) const {
  return IsIn(fixed_folders_, path) || IsIn(toolkit_folders_, path);
}

bool WatchedDisk::IsIn(const std::vector<std::string>& folders, const std::string& path) const {
  const std::string plain = AsFolder(Anchored(path));
  return std::ranges::any_of(folders,
                             [&](const std::string& folder) { return plain.starts_with(folder); });
}

bool WatchedDisk::looked_at_own_files() const {
  return !std::ranges::all_of(sightings_, [&](const auto& seen) { return IsFixed(seen.first); });
}

std::string WatchedDisk::Anchored(const std::string& path) const {
  return path.empty() ? path : (fs::path(working_directory_) / path).native();
}

std::vector<Sighting> WatchedDisk::TakeSightings() {
  std::vector<Sighting> sightings;
  sightings.reserve(sightings_.size());
  for (auto& [path, sighting] : sightings_) sightings.push_back(std::move(sighting));
  return sightings;
}

int WatchedDisk::StatHook(const char* path, struct stat* info) {
  return current != nullptr ? current->Stat(path, *info) : stat(path, info);
}

int WatchedDisk::VersionedStatHook(int /*version*/, const char* path, struct stat* info) {
  return StatHook(path, info);
}

FILE* WatchedDisk::OpenHook(const char* path, const char* mode) {
  const bool only_reads = mode[0] == 'r' && std::string_view(mode).find('+') == std::string::npos;
  return current != nullptr && only_reads ? current->Open(path) : std::fopen(path, mode);
}

// An asynchronous request keeps the working directory that it was made in.
char* WatchedDisk::WorkingDirectoryHook(char* buffer, size_t size) {
  if (current == nullptr) return getcwd(buffer, size);
  const std::string& folder = current->working_directory_;
  if (buffer == nullptr) return strdup(folder.c_str());
  if (size > folder.size())
    return static_cast<char*>(std::memcpy(buffer, folder.c_str(), folder.size() + 1));
  errno = ERANGE;
  return nullptr;
}

int WatchedDisk::Stat(const std::string& path, struct stat& info) {
  was_asked_ = true;
  if (!MemoryFolders::Covers(path)) {
    const std::string real = Anchored(path);
    const bool is_routine = std::ranges::count(routine_paths_, real) > 0;
    // Noted first, so that a change in between makes the note stale and not the result.
    if (!is_routine && !IsIn(fixed_folders_, path)) sightings_.try_emplace(path, real);
    const int result = stat(real.c_str(), &info);
    // A folder that goes shows in the files that were looked for in it.
    if (result == 0 && S_ISDIR(info.st_mode)) sightings_.erase(path);
    return result;
  }
  const MemoryFolders::Node* node = memory_.Find(path);
  if (node == nullptr) {
    errno = ENOENT;
    return -1;
  }
  // No file on a disk has device 0, so #pragma once takes none for these.
  info = {};
  info.st_ino = node->identity();
  info.st_nlink = 1;
  info.st_mode = node->is_folder ? S_IFDIR | 0555 : S_IFREG | 0444;
  info.st_size = node->is_folder ? 0 : static_cast<off_t>(node->data.size());
  return 0;
}

FILE* WatchedDisk::Open(const std::string& path) {
  if (MemoryFolders::Covers(path)) {
    const MemoryFolders::Node* node = memory_.Find(path);
    if (node != nullptr) return OpenText(path, node->is_folder ? "" : node->data);
    errno = ENOENT;
    return nullptr;
  }
  const std::string real = Anchored(path);
  Sighting* sighting =
      IsIn(fixed_folders_, path) ? nullptr : &sightings_.try_emplace(path, real).first->second;
  std::error_code ignored;
  if (!fs::is_regular_file(real, ignored)) return std::fopen(real.c_str(), "re");
  std::optional<std::string> bytes = sighting != nullptr ? sighting->Read() : ReadWholeFile(real);
  if (!bytes) return nullptr;
  read_only_fixed_files_ &= IsFixed(path);
  return OpenText(path, texts_.emplace_back(*std::move(bytes)));
}

FILE* WatchedDisk::OpenText(const std::string& path, std::string_view text) {
  if (IsUtf16(text)) utf16_file_ = path;
  met_clock_ |= MentionsClock(text);
  text.remove_prefix(ByteOrderMarkSize(text));
  return fmemopen(const_cast<char*>(text.data()), text.size(), "r");
}

}  // namespace cubind
