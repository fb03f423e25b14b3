#include "client/programs/runner/trace.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstring>
#include <string_view>

namespace cubind::programs {
namespace {

enum class Effect : uint8_t {
  kOpen,
  kOpenHow,
  kLook,
  kLookAtLink,
  kReadLink,
  kRun,
  kWrite,
  kChangeFolder,
  kConnect,
  kUnseen,
};

constexpr int kNone = -1;

// A system call, and the positions of its arguments. One with two paths has two rows.
struct WatchedCall {
  int number = 0;
  Effect effect = Effect::kLook;
  int path = kNone;
  int folder = kNone;
  int flags = kNone;
};

// Older headers lack these names.
constexpr int kIoUringSetup = 425;
constexpr int kOpenAt2 = 437;
constexpr int kFaccessAt2 = 439;

// The most frequent come first.
constexpr WatchedCall kWatchedCalls[] = {
    {SYS_readlink, Effect::kReadLink, 0},
    {SYS_openat, Effect::kOpen, 1, 0, 2},
    {SYS_newfstatat, Effect::kLook, 1, 0, 3},
    {SYS_lstat, Effect::kLookAtLink, 0},
    {SYS_open, Effect::kOpen, 0, kNone, 1},
    {kOpenAt2, Effect::kOpenHow, 1, 0, 2},
    {SYS_stat, Effect::kLook, 0},
    {SYS_statx, Effect::kLook, 1, 0, 2},
    {SYS_access, Effect::kLook, 0},
    {SYS_faccessat, Effect::kLook, 1, 0},
    {kFaccessAt2, Effect::kLook, 1, 0},
    {SYS_readlinkat, Effect::kReadLink, 1, 0},
    {SYS_execve, Effect::kRun, 0},
    {SYS_creat, Effect::kWrite, 0},
    {SYS_truncate, Effect::kWrite, 0},
    {SYS_unlink, Effect::kWrite, 0},
    {SYS_unlinkat, Effect::kWrite, 1, 0},
    {SYS_mkdir, Effect::kWrite, 0},
    {SYS_mkdirat, Effect::kWrite, 1, 0},
    {SYS_rename, Effect::kWrite, 0},
    {SYS_rename, Effect::kWrite, 1},
    {SYS_renameat, Effect::kWrite, 1, 0},
    {SYS_renameat, Effect::kWrite, 3, 2},
    {SYS_renameat2, Effect::kWrite, 1, 0},
    {SYS_renameat2, Effect::kWrite, 3, 2},
    {SYS_chdir, Effect::kChangeFolder},
    {SYS_fchdir, Effect::kChangeFolder},
    {SYS_connect, Effect::kConnect},
    // These reach files by ways that the other calls do not show.
    {SYS_execveat, Effect::kUnseen},
    {SYS_link, Effect::kUnseen},
    {SYS_linkat, Effect::kUnseen},
    {SYS_symlink, Effect::kUnseen},
    {SYS_symlinkat, Effect::kUnseen},
    {SYS_chroot, Effect::kUnseen},
    {SYS_pivot_root, Effect::kUnseen},
    {SYS_mount, Effect::kUnseen},
    {SYS_setns, Effect::kUnseen},
    {kIoUringSetup, Effect::kUnseen},
};

constexpr char kUnseenCall[] = "a system call that cannot be followed";

bool ReadMemory(pid_t thread, uint64_t address, void* data, size_t size) {
  const iovec local{data, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  ssize_t count = process_vm_readv(thread, &local, 1, &remote, 1, 0);
  // Some sandboxes lack or forbid that call.
  if (count < 0 && (errno == ENOSYS || errno == EPERM)) {
    const int fd = open(("/proc/" + std::to_string(thread) + "/mem").c_str(), O_RDONLY | O_CLOEXEC);
    count = pread(fd, data, size, static_cast<off_t>(address));
    close(fd);
  }
  return count == static_cast<ssize_t>(size);
}

std::optional<std::string> ReadText(pid_t thread, uint64_t address) {
  std::string text;
  while (text.size() < PATH_MAX) {
    // No piece crosses into a page that may not be there.
    char piece[512];
    const size_t size = sizeof piece - address % sizeof piece;
    if (!ReadMemory(thread, address, piece, size)) return std::nullopt;
    const size_t length = strnlen(piece, size);
    text.append(piece, length);
    if (length < size) return text;
    address += size;
  }
  return std::nullopt;
}

}  // namespace

Trace::Trace(std::string own_folder, std::string working_directory)
    : own_folder_(std::move(own_folder)), working_directory_(std::move(working_directory)) {}

std::vector<sock_filter> Trace::Filter(uint32_t action) {
  const auto load = [](size_t offset) -> sock_filter {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
  };
  const sock_filter watch = BPF_STMT(BPF_RET | BPF_K, action);
  const sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  std::vector<sock_filter> filter = {load(offsetof(seccomp_data, arch)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
                                     watch, load(offsetof(seccomp_data, nr))};
  for (const WatchedCall& call : kWatchedCalls) {
    const auto number = static_cast<uint32_t>(call.number);
    if (call.effect == Effect::kLook && call.flags != kNone) {
      // With AT_EMPTY_PATH it is how glibc does an fstat.
      filter.insert(filter.end(),
                    {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
                     load(offsetof(seccomp_data, args) + sizeof(uint64_t) * call.flags),
                     BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_EMPTY_PATH, 0, 1), allow, watch});
    } else {
      filter.insert(filter.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), watch});
    }
  }
  filter.push_back(allow);
  return filter;
}

void Trace::Add(pid_t thread, const seccomp_data& call) {
  if (call.arch != AUDIT_ARCH_X86_64) return Object("a 32-bit program");
  for (const WatchedCall& watched : kWatchedCalls) {
    if (watched.number != call.nr) continue;
    if (watched.effect == Effect::kUnseen) Object(kUnseenCall);
    if (watched.effect == Effect::kChangeFolder) has_changed_folder_ = true;
    if (watched.effect == Effect::kConnect) Connect(thread, call.args[1]);
    if (watched.path == kNone || call.args[watched.path] == 0) continue;

    const int folder =
        watched.folder == kNone ? AT_FDCWD : static_cast<int>(call.args[watched.folder]);
    const std::optional<std::string> path = PathIn(thread, folder, call.args[watched.path]);
    if (!path) return Object("the kernel does not let cubind observe the tool");
    if (path->empty() || IsOwn(*path)) continue;

    uint64_t flags = watched.flags == kNone ? 0 : call.args[watched.flags];
    switch (watched.effect) {
      case Effect::kOpenHow:
        if (!ReadMemory(thread, flags, &flags, sizeof flags)) Object(kUnseenCall);
        [[fallthrough]];
      case Effect::kOpen:
        Open(*path, flags);
        break;
      case Effect::kReadLink:
        StepTo(thread, *path);
        break;
      case Effect::kRun:
        Note(FileAccess::Kind::kRun, *path);
        break;
      case Effect::kWrite:
        Write(*path);
        break;
      default:
        // Before 2.33, glibc walks along a path with lstat.
        const bool is_step =
            watched.effect == Effect::kLookAtLink || (flags & AT_SYMLINK_NOFOLLOW) != 0;
        if (!is_step || !StepTo(thread, *path)) Note(FileAccess::Kind::kLook, *path);
    }
  }
}

std::optional<std::string> Trace::PathIn(pid_t thread, int folder, uint64_t address) {
  std::optional<std::string> path = ReadText(thread, address);
  if (!path || path->empty() || path->front() == '/') return path;
  if (folder == AT_FDCWD && !has_changed_folder_) return path;
  const std::string link = "/proc/" + std::to_string(thread) +
                           (folder == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(folder));
  char start[PATH_MAX];
  const ssize_t size = readlink(link.c_str(), start, sizeof start);
  if (size <= 0) return std::nullopt;
  const std::string_view from(start, size);
  return from == working_directory_ ? *path : std::string(from) + "/" + *path;
}

void Trace::Open(const std::string& path, uint64_t flags) {
  if ((flags & O_PATH) != 0) return Note(FileAccess::Kind::kLook, path);
  if ((flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0) return Write(path);
  Note((flags & O_DIRECTORY) != 0 ? FileAccess::Kind::kList : FileAccess::Kind::kRead, path);
}

void Trace::Write(const std::string& path) {
  for (const char* harmless : {"/dev/null", "/dev/tty", "/dev/stdout", "/dev/stderr"}) {
    if (path == harmless) return;
  }
  Object("the tool writes other files than its outputs; it wrote " + path);
}

void Trace::Connect(pid_t thread, uint64_t address) {
  // A shell asks nscd about its user.
  const auto path = ReadText(thread, address + offsetof(sockaddr_un, sun_path));
  if (!path || !path->ends_with("/nscd/socket")) Object("the tool talks to another process");
}

// realpath asks about each folder on its way. It leaves one out only by a link or by "..".
bool Trace::StepTo(pid_t thread, const std::string& path) {
  std::string& walk = walks_[thread];
  const size_t parent = path.rfind('/');
  if (parent != 0 && parent != std::string::npos && walk.size() > parent &&
      walk.compare(0, parent + 1, path, 0, parent + 1) == 0) {
    for (auto levels = std::ranges::count(std::string_view(walk).substr(parent), '/'); levels > 0;
         --levels) {
      walk += "/..";
    }
    Note(FileAccess::Kind::kResolve, walk);
  }
  const mode_t type = TypeOf(path);
  if (type == S_IFLNK) Note(FileAccess::Kind::kResolve, path);
  walk.assign(type == S_IFDIR ? std::string_view(path) : "");
  return type == S_IFDIR || type == S_IFLNK;
}

mode_t Trace::TypeOf(const std::string& path) {
  const auto [known, is_new] = types_.try_emplace(path);
  struct stat info {};
  if (is_new && lstat(path.c_str(), &info) == 0) known->second = info.st_mode & S_IFMT;
  return known->second;
}

void Trace::Note(FileAccess::Kind kind, const std::string& path) {
  if (path.starts_with("/proc/") || path.starts_with("/sys/") || path.starts_with("/dev/")) {
    const auto has = [&](const char* part) { return path.find(part) != std::string::npos; };
    const bool leads_to_file = has("/fd/") || has("/cwd/") || has("/root/") || path == "/dev/stdin";
    if (leads_to_file && kind == FileAccess::Kind::kRead) Object("a file is read through " + path);
    if (!path.starts_with("/dev/shm/")) return;
  }
  if (noted_.insert(static_cast<char>(kind) + path).second) {
    accesses_.push_back(FileAccess::Record(kind, path));
  }
}

void Trace::Object(const std::string& reason) {
  if (obstacle_.empty()) obstacle_ = reason;
}

bool Trace::IsOwn(const std::string& path) const {
  return path.starts_with(own_folder_) &&
         (path.size() == own_folder_.size() || path[own_folder_.size()] == '/');
}

}  // namespace cubind::programs
