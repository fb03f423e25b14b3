#include "client/guest/runner/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/plain/files.h"

namespace cubind::runner {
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
  // A run that created its output does not show what mode one would get that is there already.
  const int fd = file.mode == OutputFile::Mode::kCreatedExecutable
                     ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0777)
                     : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (fd < 0) return false;
  const bool is_written = WriteAll(fd, file.content);
  if (file.mode == OutputFile::Mode::kMadeExecutable && fstat(fd, &info) == 0) {
    fchmod(fd, MadeExecutable(info.st_mode));
  }
  return close(fd) == 0 && is_written;
}

}  // namespace

mode_t MadeExecutable(mode_t mode) {
  const mode_t mask = umask(0);
  umask(mask);
  return (mode | (0111 & ~mask)) & 0777;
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

}  // namespace cubind::runner
