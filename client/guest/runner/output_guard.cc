#include "client/guest/runner/output_guard.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace cubind::runner {

OutputGuard::OutputGuard(const std::vector<std::string>& paths)
    : events_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  for (const std::string& path : paths) files_.push_back({.path = path});
}

void OutputGuard::NoteWrite(pid_t thread, const std::string& path) {
  for (Guarded& file : files_) {
    if (file.path != path) continue;
    // Equal events in a row become one, so IN_OPEN keeps two writers' apart.
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    file.folder_watch = inotify_add_watch(events_, folder.c_str(),
                                          IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO);
    file.writer = thread;
    file.stamp.reset();
    ++file.own_writes;
  }
}

void OutputGuard::LookForEnds() {
  for (Guarded& file : files_) {
    if (file.writer == 0 || kill(file.writer, 0) == 0 || errno != ESRCH) continue;
    file.writer = 0;
    file.stamp = FileAccess::Record(FileAccess::Kind::kRead, file.path);
  }
}

bool OutputGuard::IsUntouched() {
  ReadEvents();
  return std::ranges::all_of(files_, [](const Guarded& file) {
    return file.seen_writes <= file.own_writes && !file.is_being_written &&
           (!file.stamp || file.stamp->IsCurrent(file.path));
  });
}

void OutputGuard::ReadEvents() {
  alignas(inotify_event) char buffer[1 << 14];
  for (ssize_t size = 0; (size = read(events_, buffer, sizeof buffer)) > 0;) {
    inotify_event event{};
    for (const char* at = buffer; at < buffer + size; at += sizeof event + event.len) {
      std::memcpy(&event, at, sizeof event);
      for (Guarded& file : files_) {
        if (event.wd != file.folder_watch || event.len == 0 || file.own_writes == 0 ||
            file.path.compare(file.path.rfind('/') + 1, std::string::npos, at + sizeof event) !=
                0) {
          continue;
        }
        if ((event.mask & IN_MODIFY) != 0) file.is_being_written = true;
        if ((event.mask & (IN_CLOSE_WRITE | IN_MOVED_TO)) != 0) {
          file.is_being_written = false;
          ++file.seen_writes;
        }
      }
    }
  }
}

}  // namespace cubind::runner
