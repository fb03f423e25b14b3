#include "client/programs/runner/outputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace cubind::programs {
namespace {

std::optional<std::string> Contents(const std::string& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat info {};
  if (fd < 0 || fstat(fd, &info) != 0) return std::nullopt;
  std::string data(info.st_size, '\0');
  const bool is_whole = read(fd, data.data(), data.size()) == info.st_size;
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

bool Replace(const std::string& path, std::string_view data) {
  char real[PATH_MAX];
  const std::string target = realpath(path.c_str(), real) == nullptr ? path : real;
  std::string temporary = target.substr(0, target.rfind('/') + 1) + ".cubind-XXXXXX";
  const int fd = mkostemp(temporary.data(), O_CLOEXEC);
  if (fd < 0) return false;
  const mode_t mask = umask(0);
  umask(mask);
  fchmod(fd, 0666 & ~mask);
  const bool is_written = Put(fd, data);
  if (close(fd) == 0 && is_written && rename(temporary.c_str(), target.c_str()) == 0) return true;
  unlink(temporary.c_str());
  return false;
}

int CountNames(const std::string& folder) {
  int count = 0;
  if (DIR* names = opendir(folder.c_str())) {
    while (readdir(names) != nullptr) ++count;
    closedir(names);
  }
  return count;
}

}  // namespace

std::optional<Scratch> Scratch::Make(const ToolOrder& order) {
  const char* named = std::getenv("TMPDIR");
  char parent[PATH_MAX];
  if (realpath(named != nullptr && *named != '\0' ? named : "/tmp", parent) == nullptr) return {};
  Scratch scratch;
  scratch.folder_ = std::string(parent) + "/cubind-job-XXXXXX";
  if (mkdtemp(scratch.folder_.data()) == nullptr) return {};
  scratch.code_name_ = order.output_path.substr(order.output_path.rfind('/') + 1);
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
  scratch.out_ = open((scratch.folder_ + "/stdout").c_str(), kFlags, 0600);
  scratch.err_ = open((scratch.folder_ + "/stderr").c_str(), kFlags, 0600);
  if (scratch.out_ > STDERR_FILENO && scratch.err_ > STDERR_FILENO &&
      mkdir((scratch.folder_ + "/out").c_str(), 0700) == 0) {
    return scratch;
  }
  scratch.Remove();
  return {};
}

void Scratch::Remove() const {
  close(out_);
  close(err_);
  const auto remove = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  nftw(folder_.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
}

bool Scratch::Collect(ToolOutputs& outputs) const {
  outputs.out = Contents(folder_ + "/stdout").value_or("");
  outputs.err = Contents(folder_ + "/stderr").value_or("");
  outputs.dependencies = Contents(dependency_path()).value_or("");
  std::optional<std::string> code = Contents(code_path());
  if (!code) return false;
  outputs.code = *std::move(code);
  return CountNames(folder_ + "/out") == 3;  // With "." and "..".
}

bool WriteFiles(const ToolOrder& order, const ToolOutputs& outputs) {
  // A signal waits, so that it leaves no temporary file.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  const bool is_written =
      (order.dependency_path.empty() || Replace(order.dependency_path, outputs.dependencies)) &&
      Replace(order.output_path, outputs.code);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return is_written;
}

void WriteStreams(const ToolOutputs& outputs) {
  Put(STDOUT_FILENO, outputs.out);
  Put(STDERR_FILENO, outputs.err);
}

}  // namespace cubind::programs
