#include "base/os/cache_folder.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/digest.h"
#include "base/os/file.h"
#include "base/os/mount_guard.h"
#include "base/os/writers.h"
#include "base/plain/environment.h"
#include "base/status.h"

namespace cubind {
namespace {

// NFS, SMB, CIFS, SMB2, Lustre, GPFS, Ceph, BeeGFS, PanFS, AFS, Weka, 9P and FUSE. Neither a
// socket nor a database can be shared between the hosts that mount these.
constexpr uint32_t kNetworkFileSystems[] = {
    0x6969,     0x517b,     0xff534d42, 0xfe534d42, 0x0bd00bd0, 0x47504653, 0x00c36400,
    0x19830326, 0xaad7aaea, 0x5346414f, 0x18031977, 0x01021997, 0x65735546};

bool IsUsable(const std::string& folder) {
  return MakePrivateFolder(folder).ok() && access(folder.c_str(), R_OK | W_OK | X_OK) == 0 &&
         !OtherOwnerOfCache(folder) && CheckModesIn(folder + "/db").ok();
}

// In a folder that all users share, another could have made ours first.
bool IsPrivate(const std::string& folder) {
  struct stat info {};
  return lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

// It looks at no file.
std::string UsualFolder() {
  const std::string caches = Environment("XDG_CACHE_HOME");
  const std::string home = Environment("HOME");
  if (absl::StartsWith(caches, "/")) return caches + "/cubind";
  return home.empty() ? "" : home + "/.cache/cubind";
}

// `sudo -E` keeps a user's variables. What root made in their home would be closed to them.
bool IsLentToRoot(const std::string& folder, const std::string& home) {
  struct stat info {};
  return geteuid() == 0 && !home.empty() && absl::StartsWith(folder, home) &&
         stat(home.c_str(), &info) == 0 && info.st_uid != 0 &&
         access((folder + "/db").c_str(), F_OK) != 0;
}

std::string Absolute(const std::string& path) {
  std::error_code error;
  return std::filesystem::absolute(path, error);
}

absl::StatusOr<std::string> StandInFor(const std::string& wanted, const std::string& suffix) {
  for (const std::string& parent : {Environment("TMPDIR"), std::string("/var/tmp"),
                                    std::string("/tmp"), std::string("/dev/shm")}) {
    const std::string folder = absl::StrCat(parent, "/cubind-", geteuid(), suffix);
    if (absl::StartsWith(parent, "/") && !WouldBeOnNetwork(parent) && IsUsable(folder) &&
        IsPrivate(folder)) {
      return folder;
    }
  }
  return absl::UnavailableError(absl::StrCat(
      "cannot write to the cache folder '", wanted,
      "', nor to a temporary folder; set CUBIND_CACHE_DIR to a folder on a local disk"));
}

// All that is learned from the folder that was meant.
struct Survey {
  std::string path;  // Empty if there is none for this user.
  bool is_usable = false;
  bool is_on_network = false;
  bool has_cache = false;
  bool is_others = false;
  absl::Status modes;
};

// `home` is empty for a folder that was named.
Survey SurveyOf(const std::string& wanted, const std::string& home) {
  if (wanted.empty() || IsLentToRoot(wanted, home)) return {};
  Survey survey{.is_usable = IsUsable(wanted), .is_on_network = IsOnNetwork(wanted)};
  survey.path = RealPath(wanted).value_or(Absolute(wanted));
  if (survey.is_usable && !survey.is_on_network) return survey;
  // One whose files are hidden from us counts, so that the user is told how to open it.
  survey.has_cache = access((survey.path + "/db/CURRENT").c_str(), F_OK) == 0 ||
                     (errno == EACCES && access(survey.path.c_str(), F_OK) == 0);
  survey.is_others = OtherOwnerOfCache(survey.path).has_value();
  survey.modes = CheckModesIn(survey.path + "/db");
  return survey;
}

// A process waits once for a folder that hangs, however often it asks.
absl::StatusOr<Survey> SurveyInTime(const std::string& wanted, const std::string& home) {
  static std::mutex mutex;
  static auto& guards = *new std::map<std::string, MountGuard>;
  std::unique_lock lock(mutex);
  MountGuard& guard = guards.try_emplace(wanted, "the cache folder " + wanted).first->second;
  lock.unlock();
  const auto survey = [wanted, home]() -> absl::StatusOr<Survey> { return SurveyOf(wanted, home); };
  absl::StatusOr<Survey> result = guard.Run(survey, MountGuard::kClientsPatience);
  return absl::IsResourceExhausted(result.status()) ? survey() : result;
}

// Two folders that are named are two caches, in their stand-ins too.
std::string SuffixFor(const std::string& folder) {
  return "-" + Digest::Of(folder).Hex().substr(0, 12);
}

}  // namespace

bool IsOnNetwork(const std::string& path) {
  struct statfs info {};
  return statfs(path.c_str(), &info) == 0 &&
         std::ranges::count(kNetworkFileSystems, static_cast<uint32_t>(info.f_type)) > 0;
}

bool WouldBeOnNetwork(const std::string& folder) {
  std::filesystem::path path = Absolute(folder);
  while (access(path.c_str(), F_OK) != 0 && path.has_relative_path()) path = path.parent_path();
  return IsOnNetwork(path);
}

absl::StatusOr<CacheFolders> CacheFolders::Choose(const std::string& named, bool is_unshared) {
  const std::string wanted = named.empty() ? UsualFolder() : named;
  const absl::StatusOr<Survey> survey =
      SurveyInTime(wanted, named.empty() ? Environment("HOME") : "");
  const bool is_on_network = !survey.ok() || (survey->is_on_network && !is_unshared);
  const std::string meant =
      survey.ok() ? survey->path : Absolute(std::string(absl::StripSuffix(wanted, "/")));
  if (!is_on_network && survey->is_usable) return CacheFolders{.own = meant};

  CacheFolders folders;
  CUBIND_ASSIGN_OR_RETURN(
      folders.own, StandInFor(wanted, is_on_network && !named.empty() ? SuffixFor(meant) : ""));
  if (meant.empty()) {
    folders.detour = "there is no home folder of this user's, so the cache is in " + folders.own;
    return folders;
  }
  // The daemon takes one that hangs up again when it answers.
  if (is_on_network && !is_unshared) folders.network = meant;
  if (!survey.ok()) {
    folders.is_surprise = true;
    folders.is_own_hung = is_unshared;
    folders.detour = absl::StrCat(survey.status().message(), ", so results go to ", folders.own);
    return folders;
  }
  if (!survey->modes.ok() && !is_on_network) {
    folders.is_surprise = true;
    folders.detour =
        absl::StrCat("results go to ", folders.own, ", since ", survey->modes.message());
    return folders;
  }
  if (survey->has_cache) folders.read_only = meant;
  folders.is_surprise = !named.empty() || (!is_on_network && survey->has_cache);
  folders.detour = absl::StrCat(
      "the cache folder ", meant,
      is_on_network ? " is on a network file system, so results are shared through it, and the "
                      "database is in "
      : survey->is_others ? " is another user's, so it is only read, and new results go to "
      : survey->has_cache ? " is read-only, so new results go to "
                          : " cannot be written, so results go to ",
      folders.own);
  return folders;
}

absl::StatusOr<CacheFolders> CacheFolders::OfThisUser() {
  const std::string unshared = absl::AsciiStrToLower(Environment("CUBIND_CACHE_DIR_UNSHARED"));
  bool is_unshared = false;
  if (!absl::SimpleAtob(unshared, &is_unshared)) is_unshared = unshared == "on";
  return Choose(Environment("CUBIND_CACHE_DIR"), is_unshared);
}

absl::StatusOr<std::string> OwnCacheFolder() {
  CUBIND_ASSIGN_OR_RETURN(CacheFolders folders, CacheFolders::OfThisUser());
  return std::move(folders.own);
}

absl::StatusOr<std::string> LocalFolderFor(const std::string& cache_folder) {
  if (!IsOnNetwork(cache_folder)) return cache_folder;
  return StandInFor(cache_folder, SuffixFor(cache_folder));
}

std::optional<std::string> PlainFolderIn(absl::string_view shared_cache) {
  const std::string text(absl::StripAsciiWhitespace(shared_cache));
  // A URL, a host with its port, and a home that no shell has expanded are none.
  const bool has_scheme = absl::StrContains(text.substr(0, text.find('/')), ':');
  if (text.empty() || has_scheme || text[0] == '~') return std::nullopt;
  return Absolute(text);
}

// The folder's own owner says little: a volume is often root's, and open to all.
std::optional<uid_t> OtherOwnerOfCache(const std::string& folder) {
  for (const char* part : {"/db", "/run"}) {
    struct stat info {};
    if (stat((folder + part).c_str(), &info) == 0 && info.st_uid != geteuid()) return info.st_uid;
  }
  return std::nullopt;
}

absl::Status CheckInodes(const std::string& folder) {
  constexpr uint64_t kFew = 8;
  struct statfs info {};
  if (statfs(folder.c_str(), &info) != 0 || info.f_files == 0 || info.f_ffree >= kFew) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("the disk of ", folder, " is out of inodes (see df -i)"));
}

std::string PrivateSocketOf(const std::string& cache_folder) {
  return cache_folder + "/run/daemon.sock";
}

std::string LookupSocketBeside(const std::string& private_socket) {
  return absl::StrCat(FolderOf(private_socket), "lookup.sock");
}

}  // namespace cubind
