#include "cache/folder/mount_guard.h"

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "base/log.h"

namespace cubind {

absl::Status MountGuard::health() const {
  if (*late_calls_ == 0) return absl::OkStatus();
  return absl::UnavailableError("the shared folder " + folder_ + " does not answer");
}

// Abseil's waits go by the wall clock, and these by one that nobody sets.
absl::Status MountGuard::Await(std::function<void()> call, std::chrono::milliseconds patience) {
  CUBIND_RETURN_IF_ERROR(health());
  struct Progress {
    std::mutex mutex;
    std::condition_variable changed;
    std::optional<absl::Status> end;
    bool is_late = false;
  };
  const auto progress = std::make_shared<Progress>();
  try {
    std::thread([progress, late_calls = late_calls_, call = std::move(call)] {
      absl::Status end;
      try {
        call();
      } catch (const std::exception& error) {
        end = absl::ResourceExhaustedError(error.what());
      }
      const std::scoped_lock lock(progress->mutex);
      progress->end = end;
      if (progress->is_late) --*late_calls;
      progress->changed.notify_one();
    }).detach();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(error.what());
  }
  std::unique_lock lock(progress->mutex);
  progress->changed.wait_for(lock, patience, [&] { return progress->end.has_value(); });
  if (progress->end) return *progress->end;
  progress->is_late = true;
  if (++*late_calls_ == 1) LogWarning(absl::StrCat(health().message(), "; going on without it"));
  return health();
}

}  // namespace cubind
