// gcc resolves each place where a system header might be, and the C library asks about every step
// of a path. Those would be three in four of the calls that wait for the watcher. Here the kernel
// resolves the path in one call, and the watcher retraces its steps.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "client/guest/runner/step_preload.h"

// The C library's headers may define these names inline.
extern "C" __attribute__((visibility("default"))) char* Resolve(const char* path,
                                                                char* result) __asm__("realpath");
extern "C" __attribute__((visibility("default"))) char* ResolveChecked(
    const char* path, char* result, size_t size) __asm__("__realpath_chk");

char* Resolve(const char* path, char* result) {
  const int saved_errno = errno;
  const auto fd =
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, cubind::runner::kResolveFlags));
  if (fd < 0 && errno == ENOENT) return nullptr;
  char real[PATH_MAX] = {};
  if (fd >= 0) {
    char link[32];
    std::snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, real, sizeof real - 1) < 0) real[0] = '\0';
    close(fd);
  }
  errno = saved_errno;
  char* const whole = real[0] == '/' ? strdup(real) : canonicalize_file_name(path);
  if (whole == nullptr || result == nullptr) return whole;
  std::snprintf(result, PATH_MAX, "%s", whole);
  std::free(whole);
  return result;
}

char* ResolveChecked(const char* path, char* result, size_t size) {
  if (size < PATH_MAX) std::abort();
  return Resolve(path, result);
}
