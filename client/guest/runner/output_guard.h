#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "client/wire/file_access.h"

namespace cubind::runner {

// Tells whether the outputs hold what a job wrote, since they lie where others can write too.
//
// A file's stamp from when its writer ended shows a later change, even one from another host.
// inotify, where the kernel has an instance to spare, also shows one from before that.
class OutputGuard {
 public:
  // Their folders must be given by real paths.
  explicit OutputGuard(const std::vector<std::string>& paths);

  // The thread is about to open the file for writing, or to rename another onto it.
  void NoteWrite(pid_t thread, const std::string& path);
  // Stamps the files whose writers have ended.
  void LookForEnds();
  // Call it once the job has ended and its outputs were read.
  bool IsUntouched();

 private:
  struct Guarded {
    std::string path;
    int folder_watch = -1;
    pid_t writer = 0;
    std::optional<FileAccess> stamp;
    int own_writes = 0;
    int seen_writes = 0;
    bool is_being_written = false;
  };

  void ReadEvents();

  std::vector<Guarded> files_;
  int events_ = -1;
};

}  // namespace cubind::runner
