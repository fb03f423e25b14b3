// The C functions through which NVRTC learns of files, the time and its process. The worker exports
// them, so they come before libc's. A call that gets past them meets the sandbox.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "server/worker/job_clock.h"
#include "server/worker/job_process_id.h"
#include "server/worker/virtual_disk.h"

namespace {

using cubind::worker::VirtualDisk;

template <typename Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

int Stat(const char* path, void* buffer) {
  auto* info = static_cast<struct stat*>(buffer);
  VirtualDisk* disk = VirtualDisk::Current();
  return disk != nullptr ? disk->Stat(path, info) : fstatat(AT_FDCWD, path, info, 0);
}

FILE* Open(const char* path, const char* mode) {
  VirtualDisk* disk = VirtualDisk::Current();
  return disk != nullptr ? disk->Open(path, mode)
                         : Next<FILE*(const char*, const char*)>("fopen")(path, mode);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): the names and parameters are libc's.
#pragma GCC visibility push(default)
extern "C" {

int __xstat(int /*version*/, const char* path, struct stat* info) { return Stat(path, info); }
int __xstat64(int /*version*/, const char* path, struct stat64* info) { return Stat(path, info); }
int stat(const char* path, struct stat* info) noexcept { return Stat(path, info); }
int stat64(const char* path, struct stat64* info) noexcept { return Stat(path, info); }
FILE* fopen(const char* path, const char* mode) { return Open(path, mode); }
FILE* fopen64(const char* path, const char* mode) { return Open(path, mode); }

char* getcwd(char* buffer, size_t size) noexcept {
  const VirtualDisk* disk = VirtualDisk::Current();
  return disk != nullptr ? disk->GetWorkingDirectory(buffer, size)
                         : Next<char*(char*, size_t)>("getcwd")(buffer, size);
}

// From 13.1 on, NVRTC makes its scratch file so.
int mkstemp(char* pattern) {
  const VirtualDisk* disk = VirtualDisk::Current();
  return disk != nullptr ? disk->MakeScratchFile() : mkostemp(pattern, 0);
}

char* ctime(const time_t* now) noexcept { return cubind::worker::FormatJobTime(*now); }

pid_t getpid() noexcept {
  const pid_t of_job = cubind::worker::job_process_id;
  return of_job != 0 ? of_job : static_cast<pid_t>(syscall(SYS_getpid));
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-*)
