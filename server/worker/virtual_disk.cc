#include "server/worker/virtual_disk.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "protocol.pb.h"

namespace cubind::worker {
namespace {

std::atomic<VirtualDisk*> current_disk = nullptr;

// A compile cannot be unwound from inside a C call, and without the daemon it has no purpose.
template <typename T>
T ValueOrExit(absl::StatusOr<T> result) {
  if (!result.ok()) _exit(1);
  return *std::move(result);
}

}  // namespace

VirtualDisk::VirtualDisk(Channel& daemon, std::string working_directory)
    : working_directory_(std::move(working_directory)), daemon_(daemon) {
  // NVRTC stats the names of its own in-memory headers.
  nodes_["__nv_nvrtc_builtin_header.h"];
  nodes_["__nv_name_map"];
  current_disk = this;
}

VirtualDisk::~VirtualDisk() { current_disk = nullptr; }

VirtualDisk* VirtualDisk::Current() { return current_disk; }

int VirtualDisk::Stat(const char* path, struct stat* info) {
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
  return fmemopen(node.content->data(), node.content->size(), "r");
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

VirtualDisk::Node& VirtualDisk::Look(const char* path, bool read) {
  const auto [position, is_new] = nodes_.try_emplace(path);
  Node& node = position->second;
  if (is_new || (read && node.kind == v1::FILE_KIND_REGULAR && !node.content)) {
    Report report;
    report.mutable_probe()->set_path(path);
    report.mutable_probe()->set_read(read);
    if (!daemon_.Send(report).ok()) _exit(1);
    const File file = ValueOrExit(daemon_.Receive<File>());
    node.kind = file.kind();
    node.inode = file.inode();
    if (read && node.kind == v1::FILE_KIND_REGULAR)
      node.content = ValueOrExit(daemon_.ReceiveFrame());
  }
  // A folder can be opened, and has no bytes.
  if (read && node.kind == v1::FILE_KIND_DIRECTORY) node.content = "";
  return node;
}

}  // namespace cubind::worker
