#include "base/manifest/digest_memo.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/os/cache_folder.h"
#include "base/plain/file_times.h"
#include "base/status.h"

namespace cubind {
namespace {

// A file could change again within one tick of its file system's clock, and keep its stamp.
constexpr absl::Duration kSettlingTime = absl::Seconds(2);
constexpr size_t kMaxInMemory = 100'000;
// A user has few watches, and a smaller file is soon read.
constexpr uint64_t kSmallestWatched = 256 << 10;

// Where a stamp came from.
constexpr absl::string_view kByStat = "stat";
constexpr absl::string_view kByOpen = "open";

// The table has a fixed size and no lock. A slot vouches for itself, so one that is torn, damaged
// or another boot's is only a miss. It is not mapped, since then a full disk would be a signal.
struct Slot {
  uint64_t file = 0;
  std::array<char, 24> check{};
  std::array<char, Digest::kSize> digest{};
};
using Bucket = std::array<Slot, 8>;
constexpr uint64_t kBuckets = 8192;

uint64_t NumberOfFile(const FileStamp& stamp) {
  uint64_t number = 0;
  const Digest mixed = Hasher().Number(stamp.device).Number(stamp.inode).Finish();
  std::memcpy(&number, mixed.view().data(), sizeof number);
  return number;
}

off_t OffsetOfBucket(uint64_t file) { return static_cast<off_t>(file % kBuckets * sizeof(Bucket)); }

Bucket ReadBucket(const UniqueFd& table, uint64_t file) {
  Bucket bucket;
  return pread(table.get(), &bucket, sizeof bucket, OffsetOfBucket(file)) > 0 ? bucket : Bucket();
}

Slot SlotFor(absl::string_view scope, const FileStamp& stamp, absl::string_view digest) {
  Hasher hasher;
  hasher.Field("digest memo 2", scope).Number(stamp.device).Number(stamp.inode).Number(stamp.size);
  const Digest check =
      hasher.Number(stamp.modified_ns).Number(stamp.changed_ns).Raw(digest).Finish();
  Slot slot{.file = NumberOfFile(stamp)};
  check.view().copy(slot.check.data(), slot.check.size());
  digest.copy(slot.digest.data(), slot.digest.size());
  return slot;
}

UniqueFd OpenTable(const std::string& folder) {
  // A write past that limit would end the program.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < kBuckets * sizeof(Bucket)) return {};
  if (!MakePrivateFolder(folder).ok()) return {};
  UniqueFd table(
      open((folder + "/digests").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  struct stat info {};
  const bool is_private = fstat(table.get(), &info) == 0 && S_ISREG(info.st_mode) &&
                          info.st_uid == geteuid() && (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  return is_private ? std::move(table) : UniqueFd();
}

UniqueFd OpenToRead(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

std::optional<FileStamp> FreshStampOf(const UniqueFd& file) {
  struct stat info {};
  return FreshStatus(file.get(), info) ? std::optional(FileStamp::Of(info)) : std::nullopt;
}

// The files of /proc have size 0.
bool HasSettled(const FileStamp& stamp) {
  const absl::Time changed = absl::FromUnixNanos(std::max(stamp.changed_ns, stamp.modified_ns));
  return stamp.size > 0 && absl::Now() - changed >= kSettlingTime;
}

// The number of the file's mount, if the kernel has ones that it never gives again (Linux 6.8).
std::optional<uint64_t> UniqueMountOf(const std::string& path) {
  // Of <linux/stat.h>, where the build's may be older than the kernel.
  constexpr uint32_t kUniqueMount = 0x4000;
  struct {
    uint32_t mask = 0;
    std::array<char, 140> before{};
    uint64_t mount = 0;
    std::array<char, 104> after{};
  } info;
  if (syscall(SYS_statx, AT_FDCWD, path.c_str(), 0, kUniqueMount, &info) != 0) return std::nullopt;
  return (info.mask & kUniqueMount) != 0 ? std::optional(info.mount) : std::nullopt;
}

std::optional<Digest> HashFile(const std::string& path) {
  const UniqueFd fd = OpenToRead(path);
  std::string buffer(size_t{64} << 10, '\0');
  Hasher hasher;
  while (fd.valid()) {
    const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return hasher.Finish();
    if (count > 0) hasher.Raw(absl::string_view(buffer.data(), count));
    if (count < 0 && errno != EINTR) break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> DigestMemo::Mounts::Of(const std::string& path, const FileStamp& stamp) {
  if (stamp.changed_ns % 1'000'000'000 != 0) return 0;
  if (stamp.device != device_ || FolderOf(path) != folder_) {
    device_ = stamp.device;
    folder_ = std::string(FolderOf(path));
    mount_ = UniqueMountOf(path);
  }
  return mount_;
}

DigestMemo::DigestMemo(const std::string& cache_folder)
    : boot_(ReadFile("/proc/sys/kernel/random/boot_id").value_or("")) {
  if (cache_folder.empty() || boot_.empty()) return;
  if (const auto folder = LocalFolderFor(cache_folder); folder.ok())
    table_ = OpenTable(*folder + "/run");
}

DigestMemo& DigestMemo::OfThisUser() {
  static auto* const memo = new DigestMemo(OwnCacheFolder().value_or(""));
  return *memo;
}

absl::StatusOr<Digest> DigestMemo::DigestOf(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) == 0) {
    if (!S_ISREG(info.st_mode)) {
      return absl::FailedPreconditionError(absl::StrCat(path, " is not a regular file"));
    }
    Mounts mounts;
    const auto digest =
        FindOrRead(path, FileStamp::Of(info), mounts, [&] { return HashFile(path); });
    if (digest) return *digest;
  }
  return ErrnoStatus(absl::StatusCode::kFailedPrecondition, absl::StrCat("cannot read ", path));
}

std::optional<Digest> DigestMemo::FindOrRead(const std::string& path, const FileStamp& stamp,
                                             Mounts& mounts,
                                             absl::FunctionRef<std::optional<Digest>()> read) {
  // Only a file whose edits show in stat is ever kept under this version.
  if (const auto known = Find(VersionOf(path, stamp, kByStat, mounts))) return known;

  const UniqueFd file = OpenToRead(path);
  const std::optional<FileStamp> fresh = FreshStampOf(file);
  if (!fresh || !HasSettled(*fresh)) return read();
  const EditsShow shown = ExposeEdits(file.get());
  const std::optional<Version> version =
      shown == EditsShow::kNowhere
          ? WatchedVersionOf(file, *fresh)
          : VersionOf(path, *fresh, shown == EditsShow::kInStat ? kByStat : kByOpen, mounts);
  if (const std::optional<Digest> known = Find(version)) return known;

  const std::optional<Digest> digest = read();
  if (digest && version && FreshStampOf(OpenToRead(path)) == fresh) {
    KeepInMemory(*version, *digest);
    KeepInTable(*version, *digest);
  }
  return digest;
}

std::optional<DigestMemo::Version> DigestMemo::VersionOf(const std::string& path,
                                                         const FileStamp& stamp,
                                                         absl::string_view source, Mounts& mounts) {
  if (const std::optional<uint64_t> mount = mounts.Of(path, stamp)) {
    return Version{stamp, absl::StrCat(source, " ", *mount)};
  }
  const std::optional<uint64_t> changes = watch_.OfMounts();
  if (!changes) return std::nullopt;
  return Version{stamp, absl::StrCat(source, " after ", *changes), /*is_shared=*/false};
}

std::optional<DigestMemo::Version> DigestMemo::WatchedVersionOf(const UniqueFd& file,
                                                                const FileStamp& stamp) {
  const auto changes = stamp.size >= kSmallestWatched ? watch_.OfWriters(file.get()) : std::nullopt;
  if (!changes) return std::nullopt;
  return Version{stamp, absl::StrCat("watch ", *changes), /*is_shared=*/false};
}

std::optional<Digest> DigestMemo::Find(const std::optional<Version>& version) {
  if (!version) return std::nullopt;
  {
    const absl::MutexLock lock(&mutex_);
    const auto found = digests_.find({version->stamp.device, version->stamp.inode});
    if (found != digests_.end() && found->second.version == *version) return found->second.digest;
  }
  const std::optional<Digest> digest = FindInTable(*version);
  if (digest) KeepInMemory(*version, *digest);
  return digest;
}

void DigestMemo::KeepInMemory(const Version& version, const Digest& digest) {
  const absl::MutexLock lock(&mutex_);
  if (digests_.size() >= kMaxInMemory) digests_.clear();
  digests_[{version.stamp.device, version.stamp.inode}] = {version, digest};
}

std::optional<Digest> DigestMemo::FindInTable(const Version& version) const {
  if (!table_.valid() || !version.is_shared) return std::nullopt;
  const uint64_t file = NumberOfFile(version.stamp);
  for (const Slot& slot : ReadBucket(table_, file)) {
    const absl::string_view digest(slot.digest.data(), slot.digest.size());
    if (slot.file == file &&
        slot.check == SlotFor(boot_ + version.scope, version.stamp, digest).check) {
      return Digest::FromBytes(digest);
    }
  }
  return std::nullopt;
}

void DigestMemo::KeepInTable(const Version& version, const Digest& digest) const {
  if (!table_.valid() || !version.is_shared) return;
  const Slot slot = SlotFor(boot_ + version.scope, version.stamp, digest.view());
  const Bucket bucket = ReadBucket(table_, slot.file);
  const auto place_of = [&](uint64_t file) -> size_t {
    return std::ranges::find(bucket, file, &Slot::file) - bucket.begin();
  };
  size_t place = place_of(slot.file);
  if (place == bucket.size()) place = place_of(0);
  // By the clock, so that two files do not take one slot from each other for ever.
  if (place == bucket.size()) place = absl::ToUnixMicros(absl::Now()) % bucket.size();
  std::ignore = pwrite(table_.get(), &slot, sizeof slot,
                       OffsetOfBucket(slot.file) + static_cast<off_t>(place * sizeof slot));
}

}  // namespace cubind
