#include "base/os/mount_guard.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <condition_variable>
#include <exception>
#include <filesystem>
#include <mutex>
#include <thread>

#include "base/os/cache_folder.h"
#include "base/os/spawn.h"

namespace cubind {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kSlice{50};
constexpr std::chrono::milliseconds kBriefPatience{100};
constexpr std::chrono::milliseconds kRightAfter{300};
constexpr std::chrono::seconds kLookInterval{1};

struct Progress {
  std::atomic<pid_t> thread = 0;
  std::atomic<bool> has_moved = false;
  // Abseil's waits go by the wall clock, and these by one that nobody sets.
  std::mutex mutex;
  std::condition_variable changed;
  std::optional<absl::Status> end;
  bool is_late = false;
};

thread_local Progress* own_progress = nullptr;
std::atomic<Clock::time_point> brief_until = Clock::time_point::min();

bool IsAllLocal(const std::string& path) {
  if (WouldBeOnNetwork(path)) return false;
  std::error_code error;
  for (std::filesystem::directory_iterator file(path, error), end; !error && file != end;
       file.increment(error)) {
    if (IsOnNetwork(file->path())) return false;
  }
  return true;
}

}  // namespace

void MountGuard::NoteProgress() {
  if (own_progress != nullptr) own_progress->has_moved = true;
}

absl::Status MountGuard::health() const {
  return *late_calls_ == 0 ? absl::OkStatus() : absl::UnavailableError(name_ + " does not answer");
}

bool MountGuard::IsLocal(const std::string& path) {
  if (Clock::now() < next_look_.load()) return is_local_;
  const auto is_local = Run([path]() -> absl::StatusOr<bool> { return IsAllLocal(path); });
  // A lack of threads says nothing new of the disk.
  if (!absl::IsResourceExhausted(is_local.status())) is_local_ = is_local.value_or(false);
  next_look_ = Clock::now() + kLookInterval;
  return is_local_;
}

absl::Status MountGuard::Await(std::function<void()> call, std::chrono::milliseconds patience) {
  CUBIND_RETURN_IF_ERROR(health());
  if (Clock::now() < brief_until.load()) patience = std::min(patience, kBriefPatience);
  const auto progress = std::make_shared<Progress>();
  try {
    std::thread([progress, late_calls = late_calls_, call = std::move(call)] {
      own_progress = progress.get();
      progress->thread = static_cast<pid_t>(syscall(SYS_gettid));
      absl::Status end;
      try {
        call();
      } catch (const std::exception& error) {
        end = absl::ResourceExhaustedError(error.what());
      }
      own_progress = nullptr;
      const std::scoped_lock lock(progress->mutex);
      progress->end = end;
      if (progress->is_late) --*late_calls;
      progress->changed.notify_one();
    }).detach();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(error.what());
  }

  std::unique_lock lock(progress->mutex);
  for (std::chrono::milliseconds blocked{0}; blocked < patience && *late_calls_ == 0;) {
    progress->changed.wait_for(lock, kSlice, [&] { return progress->end.has_value(); });
    if (progress->end) return *progress->end;
    if (progress->has_moved.exchange(false)) {
      blocked = {};
    } else if (progress->thread != 0 && ProcessState(progress->thread) != 'R') {
      blocked += kSlice;
    }
  }
  progress->is_late = true;
  brief_until = Clock::now() + kRightAfter;
  if (++*late_calls_ == 1 && warn_)
    warn_(absl::StrCat(health().message(), "; going on without it"));
  return health();
}

}  // namespace cubind
