#include "client/guest/runner/trace.h"

#include <fcntl.h>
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
#include <filesystem>
#include <string_view>

#include "base/plain/files.h"
#include "base/plain/strings.h"
#include "base/processor/processor.h"
#include "client/guest/runner/step_preload.h"
#include "client/wire/run.h"

namespace cubind::runner {
namespace {

enum class Effect : uint8_t {
  kOpen,
  kOpenHow,
  kCreate,
  kLook,
  kLookAtLink,
  kReadLink,
  kRun,
  kMakeFolder,
  kRemove,
  kRename,
  kChangeMode,
  kChangeFolder,
  kConnect,
  kUnseen,
};

constexpr int kNone = -1;
constexpr int kMaxLinks = 40;

// Older headers lack these names.
constexpr int kIoUringSetup = 425;
constexpr int kOpenAt2 = 437;
constexpr int kFaccessAt2 = 439;
constexpr int kFchmodAt2 = 452;

constexpr char kUnseenCall[] = "a system call that cannot be followed";
// The kernel's limit on one argument of a program.
constexpr size_t kMaxText = size_t{128} << 10;

bool ReadMemory(pid_t thread, uint64_t address, void* data, size_t size) {
  const iovec local{data, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  ssize_t count = process_vm_readv(thread, &local, 1, &remote, 1, 0);
  // Some sandboxes lack or forbid that call.
  if (count < 0 && (errno == ENOSYS || errno == EPERM)) {
    const UniqueFd memory(open(Concat("/proc/", thread, "/mem").c_str(), O_RDONLY | O_CLOEXEC));
    count = pread(memory.get(), data, size, static_cast<off_t>(address));
  }
  return count == static_cast<ssize_t>(size);
}

std::optional<std::string> ReadText(pid_t thread, uint64_t address) {
  std::string text;
  while (text.size() < kMaxText) {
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

bool IsDevice(const std::string& path) {
  return path == "/dev/null" || path == "/dev/tty" || path == "/dev/stdout" ||
         path == "/dev/stderr";
}

}  // namespace

// A system call, and the positions of its arguments.
struct Trace::WatchedCall {
  int number = 0;
  Effect effect = Effect::kLook;
  int path = kNone;
  int folder = kNone;
  int flags = kNone;
};

// The most frequent come first.
const Trace::WatchedCall Trace::kWatchedCalls[] = {
    {SYS_openat, Effect::kOpen, 1, 0, 2},
    {SYS_newfstatat, Effect::kLook, 1, 0, 3},
    {kOpenAt2, Effect::kOpenHow, 1, 0, 2},
    {SYS_statx, Effect::kLook, 1, 0, 2},
    {SYS_faccessat, Effect::kLook, 1, 0},
    {kFaccessAt2, Effect::kLook, 1, 0},
    {SYS_readlinkat, Effect::kReadLink, 1, 0},
    {SYS_execve, Effect::kRun, 0},
    {SYS_unlinkat, Effect::kRemove, 1, 0},
    {SYS_mkdirat, Effect::kMakeFolder, 1, 0},
    {SYS_renameat, Effect::kRename, 1, 0},
    {SYS_renameat2, Effect::kRename, 1, 0},
    {SYS_fchmodat, Effect::kChangeMode, 1, 0, 2},
    {SYS_chdir, Effect::kChangeFolder},
    {SYS_fchdir, Effect::kChangeFolder},
    {SYS_connect, Effect::kConnect},
#ifdef SYS_open  // Newer processors have only the forms above.
    {SYS_readlink, Effect::kReadLink, 0},
    {SYS_lstat, Effect::kLookAtLink, 0},
    {SYS_open, Effect::kOpen, 0, kNone, 1},
    {SYS_stat, Effect::kLook, 0},
    {SYS_access, Effect::kLook, 0},
    {SYS_creat, Effect::kCreate, 0},
    {SYS_unlink, Effect::kRemove, 0},
    {SYS_rmdir, Effect::kRemove, 0},
    {SYS_mkdir, Effect::kMakeFolder, 0},
    {SYS_rename, Effect::kRename, 0},
    {SYS_chmod, Effect::kChangeMode, 0, kNone, 1},
    {SYS_link, Effect::kUnseen},
    {SYS_symlink, Effect::kUnseen},
#endif
    // These reach files by ways that the other calls do not show, or do what a hit would not.
    {SYS_execveat, Effect::kUnseen},
    {SYS_truncate, Effect::kUnseen},
    {SYS_fchmod, Effect::kUnseen},
    {kFchmodAt2, Effect::kUnseen},
    {SYS_linkat, Effect::kUnseen},
    {SYS_symlinkat, Effect::kUnseen},
    {SYS_chroot, Effect::kUnseen},
    {SYS_pivot_root, Effect::kUnseen},
    {SYS_mount, Effect::kUnseen},
    {SYS_setns, Effect::kUnseen},
    {kIoUringSetup, Effect::kUnseen},
};

Trace::Trace(std::string working_directory, const std::vector<OutputFile>& outputs)
    : working_directory_(std::move(working_directory)), written_(outputs) {}

std::vector<sock_filter> Trace::Filter(uint32_t action) {
  const auto load = [](size_t offset) -> sock_filter {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
  };
  const sock_filter watch = BPF_STMT(BPF_RET | BPF_K, action);
  const sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  std::vector<sock_filter> filter = {
      load(offsetof(seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, processor::kSystemCallArchitecture, 1, 0), watch,
      load(offsetof(seccomp_data, nr))};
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

bool Trace::Wants(int call_number) {
  return std::ranges::count(kWatchedCalls, call_number, &WatchedCall::number) > 0;
}

void Trace::Add(pid_t thread, const seccomp_data& call) {
  if (call.arch != processor::kSystemCallArchitecture) return Object("a 32-bit program");
  const WatchedCall* watched = std::ranges::find(kWatchedCalls, call.nr, &WatchedCall::number);
  if (watched == std::end(kWatchedCalls)) return;
  if (watched->effect == Effect::kUnseen) Object(kUnseenCall);
  if (watched->effect == Effect::kChangeFolder) has_changed_folder_ = true;
  if (watched->effect == Effect::kConnect) Connect(thread, call.args[1]);
  if (watched->path == kNone || call.args[watched->path] == 0) return;

  const std::optional<std::string> path = PathIn(thread, call, watched->folder, watched->path);
  if (!path) return Object("the kernel does not let cubind observe the tool");
  if (path->starts_with(kWatchPrefix)) {
    HearVariableWatch(thread, std::string_view(*path).substr(sizeof kWatchPrefix - 1));
  } else if (!path->empty()) {
    AddPath(thread, call, *watched, *path);
  }
}

void Trace::AddPath(pid_t thread, const seccomp_data& call, const WatchedCall& watched,
                    const std::string& path) {
  const uint64_t flags = watched.flags == kNone ? 0 : call.args[watched.flags];
  switch (watched.effect) {
    case Effect::kOpen:
      return Open(thread, path, flags, call.args[watched.flags + 1] & ALLPERMS);
    case Effect::kOpenHow: {
      uint64_t how[2] = {};
      if (!ReadMemory(thread, flags, how, sizeof how)) return Object(kUnseenCall);
      return Open(thread, path, how[0], how[1]);
    }
    case Effect::kCreate:
      return Open(thread, path, O_WRONLY | O_CREAT | O_TRUNC, call.args[1] & ALLPERMS);
    case Effect::kReadLink:
      if (!path.starts_with("/proc/") && !written_.IsOwn(path)) StepTo(thread, path);
      return;
    case Effect::kRun:
      return Run(thread, path, call.args[1]);
    case Effect::kMakeFolder:
      if (access(path.c_str(), F_OK) == 0) return Note(FileAccess::Kind::kLook, path);
      return written_.MakeFolder(path);
    case Effect::kChangeMode:
      return written_.ChangeMode(path, flags & ALLPERMS);
    case Effect::kRemove:
      NoteEndOfProcess();
      return written_.Remove(path);
    case Effect::kRename: {
      const bool has_folders = watched.folder != kNone;
      const auto to = PathIn(thread, call, has_folders ? 2 : kNone, has_folders ? 3 : 1);
      return to ? written_.Rename(thread, path, *to) : Object(kUnseenCall);
    }
    default:
      if (written_.IsOwn(path)) return written_.Look(thread, path);
      // Before 2.33, glibc walks along a path with lstat.
      const bool is_step =
          watched.effect == Effect::kLookAtLink || (flags & AT_SYMLINK_NOFOLLOW) != 0;
      if (!is_step || !StepTo(thread, path)) Note(FileAccess::Kind::kLook, path);
  }
}

std::optional<std::string> Trace::PathIn(pid_t thread, const seccomp_data& call, int folder,
                                         int path) {
  std::optional<std::string> text = ReadText(thread, call.args[path]);
  if (!text || text->empty() || text->front() == '/') return text;
  const int fd = folder == kNone ? AT_FDCWD : static_cast<int>(call.args[folder]);
  if (fd == AT_FDCWD && !has_changed_folder_) return text;
  const std::string link =
      "/proc/" + std::to_string(thread) + (fd == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(fd));
  char start[PATH_MAX];
  const ssize_t size = readlink(link.c_str(), start, sizeof start);
  if (size <= 0) return std::nullopt;
  const std::string_view from(start, size);
  return from == working_directory_ ? *text : std::string(from) + "/" + *text;
}

void Trace::Open(pid_t thread, const std::string& path, uint64_t flags, uint64_t mode) {
  if (static_cast<int>(flags) == kResolveFlags) return Retrace(thread, path);
  if ((flags & O_PATH) != 0) return Note(FileAccess::Kind::kLook, path);
  if ((flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0) {
    // A file that is opened with O_TMPFILE has no name.
    if (!IsDevice(path) && (flags & O_DIRECTORY) == 0) written_.Open(thread, path, flags, mode);
  } else if (written_.IsOwn(path)) {
    written_.Read(path);
  } else if ((flags & O_DIRECTORY) == 0) {
    Note(FileAccess::Kind::kRead, path);
  } else if (!written_.IsTemporaryFolder(path)) {
    // nvcc and cicc search that one for files of their own.
    Note(FileAccess::Kind::kList, path);
  }
}

void Trace::Run(pid_t thread, const std::string& path, uint64_t arguments) {
  Note(FileAccess::Kind::kRun, path);
  if (access(path.c_str(), X_OK) != 0) return;
  ToolStep step{.program = path};
  for (uint64_t word = 0; ReadMemory(thread, arguments, &word, sizeof word) && word != 0;
       arguments += sizeof word) {
    step.arguments.push_back(ReadText(thread, word).value_or(""));
  }
  // A call that a signal has interrupted comes again.
  const auto last = steps_.find(thread);
  if (last != steps_.end() && report_.steps[last->second].program == path &&
      report_.steps[last->second].reach == ToolStep::Reach::kUnknown) {
    return;
  }
  steps_[thread] = report_.steps.size();
  report_.steps.push_back(std::move(step));
}

// What a second thread or a forked child asks for is put down to the tool.
void Trace::HearVariableWatch(pid_t thread, std::string_view message) {
  if (!has_steps() || message.empty()) return;
  const auto known = steps_.find(thread);
  ToolStep& step = report_.steps[known == steps_.end() ? 0 : known->second];
  if (message.front() == kAsksFor) {
    message.remove_prefix(1);
    if (std::ranges::count(step.variables, message) == 0) step.variables.emplace_back(message);
  } else if (step.reach != ToolStep::Reach::kWholeEnvironment) {
    step.reach = message.front() == kUsesGetenvAlone ? ToolStep::Reach::kGetenv
                                                     : ToolStep::Reach::kWholeEnvironment;
  }
}

void Trace::Connect(pid_t thread, uint64_t address) {
  // A shell asks nscd about its user.
  const auto path = ReadText(thread, address + offsetof(sockaddr_un, sun_path));
  if (!path || !path->ends_with("/nscd/socket")) Object("the tool talks to another process");
}

// Takes the steps that the C library's realpath would.
void Trace::Retrace(pid_t thread, const std::string& path) {
  std::string rest = path.front() == '/' ? path : working_directory_ + "/" + path;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::string reached;
    const std::vector<std::string_view> steps = Pieces(rest, "/");
    auto step = steps.begin();
    for (; step != steps.end(); ++step) {
      if (*step == ".") continue;
      if (*step == "..") {
        reached.resize(std::min(reached.rfind('/'), reached.size()));
        continue;
      }
      reached.append("/").append(*step);
      if (written_.IsOwn(reached) || !StepTo(thread, reached)) return;
      if (TypeOf(reached) == S_IFLNK) break;
    }
    if (step == steps.end()) return;
    const std::filesystem::path link = reached;
    std::error_code error;
    std::string next = link.parent_path() / std::filesystem::read_symlink(link, error);
    for (++step; step != steps.end(); ++step) next.append("/").append(*step);
    rest = std::move(next);
  }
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
    const bool leads_to_file =
        has("/fd/") || has("/cwd/") || has("/root/") || has("/environ") || path == "/dev/stdin";
    if (leads_to_file && kind == FileAccess::Kind::kRead) Object("a file is read through " + path);
    if (!path.starts_with("/dev/shm/")) return;
  }
  if (noted_.insert(static_cast<char>(kind) + path).second) {
    report_.accesses.push_back(FileAccess::Record(kind, path));
  }
}

void Trace::Object(const std::string& reason) {
  if (report_.obstacle.empty()) report_.obstacle = reason;
}

void Trace::ForgetSteps() {
  report_.steps.clear();
  steps_.clear();
}

ToolReport Trace::Finish() {
  // A program looks whether a name is free before it takes it.
  std::erase_if(report_.accesses, [&](const FileAccess& access) {
    return written_.IsOwn(access.path) || access.path.ends_with(kStepPreloadFile);
  });
  Object(written_.Finish(report_));
  return std::move(report_);
}

}  // namespace cubind::runner
