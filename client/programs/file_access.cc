#include "client/programs/file_access.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <string_view>

#include "base/plain/file_times.h"

namespace cubind::programs {
namespace {

constexpr char kContentMark = '#';
// For this long, a file could change within one tick of its clock and keep its times.
constexpr time_t kSettlingSeconds = 3;

std::string HashOfContent(const std::string& path) {
  size_t hash = 0;
  std::string buffer(size_t{64} << 10, '\0');
  if (FILE* file = std::fopen(path.c_str(), "re")) {
    while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file)) {
      hash = hash * 31 + std::hash<std::string_view>()({buffer.data(), count});
    }
    std::fclose(file);
  }
  return kContentMark + std::to_string(hash);
}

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
  const int fd = is_read ? open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  if (is_read && fd < 0 && errno == ENOENT) return "";
  const bool has_content = fd >= 0 && FreshStatus(fd, info) && needs_content(fd, info);
  if (fd >= 0) close(fd);
  for (const int64_t number :
       {static_cast<int64_t>(info.st_dev), static_cast<int64_t>(info.st_ino), info.st_size,
        info.st_mtim.tv_sec, info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec}) {
    text += ' ' + std::to_string(number);
  }
  return has_content ? text + HashOfContent(path) : text;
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

}  // namespace cubind::programs
