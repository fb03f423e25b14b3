#include "base/os/writers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace cubind {
namespace {

namespace fs = std::filesystem;

bool IsOpenToAll(const struct stat& info) {
  return !S_ISLNK(info.st_mode) && (info.st_mode & S_IWOTH) != 0;
}

absl::Status OpenToAll(const std::string& path, const std::string& top) {
  return absl::FailedPreconditionError(absl::StrCat(
      "any user can write to ", path, "; if you trust what is there, run chmod -R o-w ", top));
}

bool IsStrangers(const struct stat& info, const struct stat& folder) {
  return info.st_uid != geteuid() && info.st_uid != 0 && info.st_uid != folder.st_uid &&
         // A folder with this bit gives its group to whatever is made in it.
         ((info.st_gid != getegid() && group_member(info.st_gid) == 0) ||
          ((folder.st_mode & S_ISGID) != 0 && info.st_gid == folder.st_gid));
}

absl::Status CheckEachStep(const fs::path& path, const std::string& top) {
  std::optional<struct stat> folder;
  fs::path step;
  for (const fs::path& name : path) {
    step /= name;
    struct stat info {};
    if (lstat(step.c_str(), &info) != 0) break;
    if (folder && IsOpenToAll(*folder) && name != ".." && IsStrangers(info, *folder)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "any user could have made ", step.string(), ", which is user ", info.st_uid,
          "'s; if you trust them, have them give it to a group of yours, or move it out of ",
          step.parent_path().string()));
    }
    if (!top.empty() && absl::StartsWith(step.string() + "/", top + "/") && IsOpenToAll(info)) {
      return OpenToAll(step, top);
    }
    if (S_ISLNK(info.st_mode) && stat(step.c_str(), &info) != 0) break;
    folder = info;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckWriters(const std::string& path, const std::string& top) {
  std::error_code ignored;
  // The way as it is written shows a link that a stranger has laid.
  const fs::path written = fs::absolute(path, ignored);
  const fs::path real = fs::weakly_canonical(written, ignored);
  if (real != written) CUBIND_RETURN_IF_ERROR(CheckEachStep(written, ""));
  return CheckEachStep(real, top.empty() ? real : fs::canonical(top, ignored));
}

absl::Status CheckModesIn(const std::string& folder) {
  struct stat info {};
  if (stat(folder.c_str(), &info) == 0 && IsOpenToAll(info)) return OpenToAll(folder, folder);
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (stat(file->path().c_str(), &info) == 0 && IsOpenToAll(info)) {
      return OpenToAll(file->path(), folder);
    }
  }
  return absl::OkStatus();
}

}  // namespace cubind
