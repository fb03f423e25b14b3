#include "base/os/hard_limits.h"

#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {
namespace {

struct Resource {
  int id;
  const char* name;
  const char* meaning;
  rlim_t ample;
};

constexpr Resource kResources[] = {
    {RLIMIT_AS, "as", "bytes of address space (ulimit -v)", RLIM_INFINITY},
    {RLIMIT_CPU, "cpu", "s of CPU time (ulimit -t)", RLIM_INFINITY},
    {RLIMIT_DATA, "data", "bytes of memory (ulimit -d)", RLIM_INFINITY},
    {RLIMIT_FSIZE, "fsize", "bytes of file size (ulimit -f)", RLIM_INFINITY},
    {RLIMIT_NOFILE, "nofile", "open files (ulimit -n)", 4096},
    {RLIMIT_NPROC, "nproc", "processes and threads (ulimit -u)", 4096},
    {RLIMIT_STACK, "stack", "bytes of stack (ulimit -s)", rlim_t{64} << 20},
};
constexpr char kNice[] = "nice";

}  // namespace

HardLimits HardLimits::OfThisProcess() {
  HardLimits limits;
  for (const Resource& resource : kResources) {
    rlimit limit{};
    if (getrlimit(resource.id, &limit) == 0 && limit.rlim_max < resource.ample) {
      limits.values_[resource.name] = limit.rlim_max;
    }
  }
  if (const int nice = getpriority(PRIO_PROCESS, 0); nice > 0) limits.values_[kNice] = nice;
  return limits;
}

HardLimits HardLimits::Parse(absl::string_view text) {
  HardLimits limits;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    const std::pair<std::string, std::string> item = absl::StrSplit(word, '=');
    const bool is_known =
        item.first == kNice || std::ranges::count(kResources, item.first, &Resource::name) > 0;
    if (uint64_t value = 0; is_known && absl::SimpleAtoi(item.second, &value)) {
      limits.values_[item.first] = value;
    }
  }
  return limits;
}

std::string HardLimits::ToString() const {
  return absl::StrJoin(values_, " ", absl::PairFormatter("="));
}

absl::Status HardLimits::Explain(const absl::Status& status) const {
  std::vector<std::string> phrases;
  for (const Resource& resource : kResources) {
    if (const auto found = values_.find(resource.name); found != values_.end()) {
      phrases.push_back(absl::StrCat(found->second, " ", resource.meaning));
    }
  }
  if (phrases.empty()) return status;
  return {status.code(),
          absl::StrCat(status.message(), "; the daemon has inherited a hard limit of ",
                       absl::StrJoin(phrases, ", and of "))};
}

bool HardLimits::HasTighterThan(const HardLimits& other) const {
  return std::ranges::any_of(values_, [&](const auto& own) {
    const auto theirs = other.values_.find(own.first);
    if (theirs == other.values_.end()) return true;
    return own.first == kNice ? own.second > theirs->second : own.second < theirs->second;
  });
}

void LiftLimits() {
  for (const Resource& resource : kResources) {
    rlimit limit{};
    getrlimit(resource.id, &limit);
    // Only a privileged process may do this.
    if (const rlimit lifted{limit.rlim_cur, resource.ample};
        limit.rlim_max < resource.ample && setrlimit(resource.id, &lifted) == 0) {
      limit = lifted;
    }
    // The stack's soft limit decides the address layout of the programs that we start.
    const rlim_t wanted = resource.id == RLIMIT_STACK ? rlim_t{8} << 20 : RLIM_INFINITY;
    limit.rlim_cur = std::min(wanted, limit.rlim_max);
    setrlimit(resource.id, &limit);
  }
  if (getpriority(PRIO_PROCESS, 0) > 0) setpriority(PRIO_PROCESS, 0, 0);
  const sched_param ordinary{};
  sched_setscheduler(0, SCHED_OTHER, &ordinary);
  constexpr int kOneProcess = 1;  // IOPRIO_WHO_PROCESS, which libc does not declare.
  syscall(SYS_ioprio_set, kOneProcess, 0, 0);
  // A rank that is pinned to one core must not pin everyone's compiles to it.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

absl::Status CheckRoomToRun() {
  // As many as gRPC opens to start.
  std::array<UniqueFd, 4> spares;
  for (UniqueFd& spare : spares) spare = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (!spares.back().valid() && (errno == EMFILE || errno == ENFILE)) {
    return ErrnoStatus(absl::StatusCode::kResourceExhausted, "out of descriptors (ulimit -n)");
  }
  return CheckRoomForThread();
}

absl::Status CheckRoomForThread() {
  pthread_t thread{};
  if (pthread_create(
          &thread, nullptr, [](void*) -> void* { return nullptr; }, nullptr) != 0) {
    return absl::ResourceExhaustedError(
        "cannot start a thread: the limit on processes and threads (ulimit -u, or the "
        "container's) or on memory (ulimit -v, ulimit -d) is reached");
  }
  pthread_join(thread, nullptr);
  return absl::OkStatus();
}

}  // namespace cubind
