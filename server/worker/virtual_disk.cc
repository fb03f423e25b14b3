#include "server/worker/virtual_disk.h"

#include <fcntl.h>
#include <stdio_ext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "protocol.pb.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace cubind::worker {
namespace {

std::atomic<VirtualDisk*> current_disk = nullptr;

// A compile cannot be unwound from inside a C call, and without the daemon it has no purpose.
template <typename T>
T ValueOrExit(absl::StatusOr<T> result) {
  if (!result.ok()) _exit(1);
  return *std::move(result);
}

// With a precompiled header, NVRTC makes a scratch file only to map it privately as its memory,
// for which this does as well. It is first needed, and so opened, before the sandbox closes.
int ZeroDevice() {
  static const int device = open("/dev/zero", O_RDWR | O_CLOEXEC);
  return device;
}

}  // namespace

VirtualDisk::VirtualDisk(Channel* daemon, std::string working_directory, int pch_file)
    : working_directory_(std::move(working_directory)), pch_file_(pch_file), daemon_(daemon) {
  // NVRTC stats the names of its own in-memory headers, newer releases by their full paths.
  for (const char* name : {"__nv_nvrtc_builtin_header.h", "__nv_name_map"}) {
    nodes_[name];
    nodes_[absl::StrCat(absl::StripSuffix(working_directory_, "/"), "/", name)];
  }
  current_disk = this;
}

VirtualDisk::~VirtualDisk() { current_disk = nullptr; }

VirtualDisk* VirtualDisk::Current() { return current_disk; }

int VirtualDisk::Stat(const char* path, struct stat* info) {
  // An empty one is yet to be made. NVRTC would try to delete it first.
  if (IsPchPath(path) && fstat(pch_file_, info) == 0 && (info->st_size > 0 || has_opened_pch_))
    return 0;
  if (IsPchPath(path) || IsScratchPath(path)) {
    errno = ENOENT;
    return -1;
  }
  const absl::MutexLock lock(&mutex_);
  const Node& node = Look(path, false);
  if (node.kind == v1::FILE_KIND_MISSING) {
    errno = ENOENT;
    return -1;
  }
  *info = {};
  info->st_dev = 1;
  info->st_ino = node.inode;
  info->st_nlink = 1;
  info->st_mode = node.kind == v1::FILE_KIND_DIRECTORY ? S_IFDIR | 0555 : S_IFREG | 0444;
  info->st_size = node.content ? static_cast<off_t>(node.content->size()) : 0;
  return 0;
}

FILE* VirtualDisk::Open(const char* path, const char* mode) {
  if (IsPchPath(path)) {
    has_opened_pch_ = true;
    return fdopen(dup(pch_file_), mode);
  }
  if (IsScratchPath(path)) return fdopen(dup(ZeroDevice()), mode);
  if (mode[0] != 'r' || std::strchr(mode, '+') != nullptr) {
    errno = EROFS;
    return nullptr;
  }
  const absl::MutexLock lock(&mutex_);
  Node& node = Look(path, true);
  if (!node.content) {
    errno = node.kind == v1::FILE_KIND_MISSING ? ENOENT : EACCES;
    return nullptr;
  }
  FILE* file = fmemopen(node.content->data(), node.content->size(), "r");
  // NVRTC reads with getc, in the thread that opened the file, and glibc would lock a stream of
  // this kind for every byte.
  if (file != nullptr) __fsetlocking(file, FSETLOCKING_BYCALLER);
  return file;
}

char* VirtualDisk::GetWorkingDirectory(char* buffer, size_t size) const {
  if (buffer == nullptr) return strdup(working_directory_.c_str());
  if (size <= working_directory_.size()) {
    errno = ERANGE;
    return nullptr;
  }
  std::memcpy(buffer, working_directory_.c_str(), working_directory_.size() + 1);
  return buffer;
}

int VirtualDisk::MakeScratchFile() const {
  if (pch_file_ >= 0) return dup(ZeroDevice());
  errno = EROFS;
  return -1;
}

std::map<std::string, absl::string_view> VirtualDisk::Texts() {
  const absl::MutexLock lock(&mutex_);
  std::map<std::string, absl::string_view> texts;
  for (const auto& [path, node] : nodes_) {
    if (node.content) texts[path] = *node.content;
  }
  return texts;
}

bool VirtualDisk::IsPchPath(const char* path) const {
  return pch_file_ >= 0 && std::strcmp(path, kPchPath) == 0;
}

bool VirtualDisk::IsScratchPath(const char* path) const {
  return pch_file_ >= 0 && absl::StartsWith(path, "/tmp/edg") &&
         absl::EndsWith(path, absl::StrCat("_", getpid()));
}

VirtualDisk::Node& VirtualDisk::Look(const char* path, bool read) {
  const auto [position, is_new] = nodes_.try_emplace(path);
  Node& node = position->second;
  if (daemon_ != nullptr &&
      (is_new || (read && node.kind == v1::FILE_KIND_REGULAR && !node.content))) {
    Report report;
    report.mutable_probe()->set_path(path);
    report.mutable_probe()->set_read(read);
    if (!daemon_->Send(report).ok()) _exit(1);
    const File file = ValueOrExit(daemon_->Receive<File>());
    node.kind = file.kind();
    node.inode = file.inode();
    if (read && node.kind == v1::FILE_KIND_REGULAR)
      node.content = ValueOrExit(daemon_->ReceiveFrame());
  }
  // A folder can be opened, and has no bytes.
  if (read && node.kind == v1::FILE_KIND_DIRECTORY) node.content = "";
  return node;
}

}  // namespace cubind::worker
