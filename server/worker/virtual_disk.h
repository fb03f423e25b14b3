#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <map>
#include <optional>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "cubind/v1/cubind.pb.h"
#include "server/worker/channel.h"

namespace cubind::worker {

// While one exists, the compiler's calls of stat, fopen and getcwd see only what the daemon
// answers, so the daemon's record of a compile is complete. What stat gives beyond a file's kind
// and identity is fixed.
class VirtualDisk {
 public:
  // Where the compiler is told that its precompiled header is.
  static constexpr char kPchPath[] = "/@pch";

  // Without a daemon, it has no files. `pch_file` is a descriptor, or -1.
  VirtualDisk(Channel* daemon, std::string working_directory, int pch_file);
  ~VirtualDisk();

  // The disk in force, if any.
  static VirtualDisk* Current();

  // These behave as the C functions do.
  int Stat(const char* path, struct stat* info);
  FILE* Open(const char* path, const char* mode);
  char* GetWorkingDirectory(char* buffer, size_t size) const;
  int MakeScratchFile() const;

  // The files that were read, by path.
  std::map<std::string, absl::string_view> Texts();

 private:
  struct Node {
    v1::FileKind kind = v1::FILE_KIND_MISSING;
    uint64_t inode = 0;
    std::optional<std::string> content;
  };

  Node& Look(const char* path, bool read) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  bool IsPchPath(const char* path) const;
  bool IsScratchPath(const char* path) const;

  const std::string working_directory_;
  const int pch_file_;
  bool has_opened_pch_ = false;
  absl::Mutex mutex_;
  Channel* daemon_ ABSL_GUARDED_BY(mutex_);
  absl::node_hash_map<std::string, Node> nodes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind::worker
