#include "client/programs/runner/outputs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

namespace cubind::programs {
namespace {

bool WriteFile(const OutputFile& file) {
  const char* path = file.path.c_str();
  struct stat info {};
  if (file.manner == OutputFile::Manner::kRemove) {
    if (unlink(path) != 0 && errno != ENOENT) return false;
  } else if (file.manner == OutputFile::Manner::kRemoveUnlessEmpty && stat(path, &info) == 0 &&
             info.st_size != 0) {
    unlink(path);
  }
  const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (fd < 0) return false;
  const bool is_written = Put(fd, file.content);
  return close(fd) == 0 && is_written;
}

}  // namespace

std::optional<std::string> ContentOf(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return std::nullopt;
  struct stat info {};
  const bool is_file = fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
  std::string data(is_file ? info.st_size : 0, '\0');
  const bool is_whole = is_file && read(fd, data.data(), data.size()) == info.st_size;
  close(fd);
  return is_whole ? std::optional(std::move(data)) : std::nullopt;
}

bool Put(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    pollfd room{fd, POLLOUT, 0};
    if (count < 0 && errno != EINTR && (errno != EAGAIN || poll(&room, 1, -1) < 0)) return false;
    if (count > 0) data.remove_prefix(count);
  }
  return true;
}

bool WriteFiles(const ToolOutputs& outputs) {
  // A signal waits, so that it leaves no half output.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const bool is_written = std::ranges::all_of(outputs.files, WriteFile);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return is_written;
}

}  // namespace cubind::programs
