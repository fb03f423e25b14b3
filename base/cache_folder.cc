#include "base/cache_folder.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/status.h"

namespace cubind {
namespace {

// NFS, SMB, CIFS, SMB2, Lustre, GPFS, Ceph, BeeGFS, PanFS, AFS, Weka, 9P and FUSE. Neither a
// socket nor a database can be shared between the hosts that mount these.
constexpr uint32_t kNetworkFileSystems[] = {
    0x6969,     0x517b,     0xff534d42, 0xfe534d42, 0x0bd00bd0, 0x47504653, 0x00c36400,
    0x19830326, 0xaad7aaea, 0x5346414f, 0x18031977, 0x01021997, 0x65735546};

bool IsOnNetwork(const std::string& folder) {
  struct statfs info {};
  return statfs(folder.c_str(), &info) == 0 &&
         std::ranges::count(kNetworkFileSystems, static_cast<uint32_t>(info.f_type)) > 0;
}

bool IsUsable(const std::string& folder) {
  return MakePrivateFolder(folder).ok() && access(folder.c_str(), R_OK | W_OK | X_OK) == 0;
}

// In a folder that all users share, another could have made ours first.
bool IsPrivate(const std::string& folder) {
  struct stat info {};
  return lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::string UsualFolder() {
  const std::string caches = Environment("XDG_CACHE_HOME");
  if (absl::StartsWith(caches, "/")) return caches + "/cubind";
  const std::string home = Environment("HOME");
  return home.empty() ? "" : home + "/.cache/cubind";
}

}  // namespace

absl::StatusOr<std::string> OwnCacheFolder() {
  const std::string named = Environment("CUBIND_CACHE_DIR");
  const std::string wanted = named.empty() ? UsualFolder() : named;
  if (!wanted.empty() && IsUsable(wanted) && (!named.empty() || !IsOnNetwork(wanted))) {
    return RealPath(wanted).value_or(wanted);
  }
  for (const std::string& parent : {Environment("TMPDIR"), std::string("/var/tmp"),
                                    std::string("/tmp"), std::string("/dev/shm")}) {
    const std::string folder = absl::StrCat(parent, "/cubind-", geteuid());
    if (absl::StartsWith(parent, "/") && !IsOnNetwork(parent) && IsUsable(folder) &&
        IsPrivate(folder)) {
      return folder;
    }
  }
  return absl::UnavailableError(absl::StrCat(
      "cannot write to the cache folder '", wanted,
      "', nor to a temporary folder; set CUBIND_CACHE_DIR to a folder on a local disk"));
}

std::string PrivateSocketOf(const std::string& cache_folder) {
  return cache_folder + "/run/daemon.sock";
}

}  // namespace cubind
