#pragma once

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/os/cache_folder.h"
#include "tests/support/daemon.h"
#include "tests/support/process.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {

// From now on, only this thread and what it starts see its mounts. It takes root.
inline bool MakeMountsPrivate() {
  return unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

// A folder at a second path, where it cannot be written. Call MakeMountsPrivate first.
class ReadOnlyMount {
 public:
  explicit ReadOnlyMount(const std::string& folder) {
    const char* point = path().c_str();
    if (mount(folder.c_str(), point, nullptr, MS_BIND, nullptr) != 0 ||
        mount(nullptr, point, nullptr, MS_BIND | MS_REMOUNT | MS_RDONLY, nullptr) != 0) {
      umount2(point, MNT_DETACH);
      throw std::runtime_error("cannot mount " + folder);
    }
  }
  ~ReadOnlyMount() { umount2(path().c_str(), MNT_DETACH); }

  const std::string& path() const { return point_.path(); }

 private:
  TempFolder point_;
};

// The build and the toolkit for another user, to whom the folders above them may be closed.
struct InstallationForOthers {
  std::string program() const { return build.path() + "/bin/cubind"; }

  ReadOnlyMount build{std::filesystem::path(CubindProgram()).parent_path().parent_path()};
  ReadOnlyMount toolkit{Toolkit()};
};

// One host's FUSE mount of a folder. Like a network file system, it caches names and attributes
// apart from the other mounts of that folder, and hangs when its server does.
class FuseMount {
 public:
  // `options` are those of `mount -o`.
  explicit FuseMount(const std::string& folder, const std::string& options = "rw") {
    if (FindProgram("bindfs").empty() || !MakeMountsPrivate()) return;
    server_.emplace(Command{{"bindfs", "-f", "-o", options, folder, path()}});
    Eventually([&] { return is_mounted() || !server_->IsRunning(); });
  }
  ~FuseMount() {
    server_.reset();
    umount2(path().c_str(), MNT_DETACH);
  }

  bool is_mounted() const { return IsOnNetwork(path()); }
  const std::string& path() const { return point_.path(); }
  void Hang() { server_->Signal(SIGSTOP); }
  void Resume() { server_->Signal(SIGCONT); }

 private:
  TempFolder point_;
  std::optional<Process> server_;
};

inline constexpr char kNoFuse[] = "it takes root, /dev/fuse and bindfs to mount with FUSE";

}  // namespace cubind::test
