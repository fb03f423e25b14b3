#include "client/wire/file_access.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <ctime>
#include <functional>

#include "base/plain/file_times.h"
#include "base/plain/files.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

constexpr char kContentMark[] = "#";
// For this long, a file could change within one tick of its clock and keep its times.
constexpr time_t kSettlingSeconds = 3;

std::string Describe(FileAccess::Kind kind, const std::string& path, auto needs_content) {
  if (kind == FileAccess::Kind::kResolve) {
    char real[PATH_MAX];
    return realpath(path.c_str(), real) == nullptr ? "" : real;
  }
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return "";
  std::string text = std::to_string(info.st_mode & S_IFMT);
  const bool is_read = S_ISREG(info.st_mode) && kind != FileAccess::Kind::kLook;
  if (!is_read && kind != FileAccess::Kind::kList) return text;
  // On a network mount, only this shows the file that the tool will read.
  const UniqueFd fd(is_read ? open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1);
  if (is_read && !fd.valid() && errno == ENOENT) return "";
  const bool has_content =
      fd.valid() && FreshStatus(fd.get(), info) && needs_content(fd.get(), info);
  const auto [device, inode, size, modified, changed] = FileStamp::Of(info);
  text += Concat(" ", device, " ", inode, " ", size, " ", modified, " ", changed);
  if (!has_content) return text;
  return Concat(text, kContentMark, std::hash<std::string>()(ReadWholeFile(path).value_or("")));
}

}  // namespace

FileAccess FileAccess::Record(Kind kind, std::string path) {
  std::string found = Describe(kind, path, [](int fd, const struct stat& info) {
    return std::time(nullptr) - info.st_ctime <= kSettlingSeconds ||
           ExposeEdits(fd) == EditsShow::kNowhere;
  });
  return {kind, std::move(path), std::move(found)};
}

bool FileAccess::IsCurrent(const std::string& path_from_here) const {
  return found == Describe(kind, path_from_here, [&](int, const struct stat&) {
           return found.find(kContentMark) != std::string::npos;
         });
}

}  // namespace cubind
