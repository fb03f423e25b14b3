#include "client/agent/guest.h"

#include <poll.h>

#include <set>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/os/thread.h"
#include "client/agent/process_watch.h"
#include "client/service/notices.h"
#include "client/wire/run.h"

namespace cubind::agent {

// One thread tells all the guests that wait, and is held up by none of them.
struct Heartbeats {
  static Heartbeats& Get() {
    static auto& heartbeats = *new Heartbeats;
    return heartbeats;
  }

  [[noreturn]] void Beat() {
    const std::string frame = Encode(Progress());
    while (true) {
      absl::SleepFor(absl::Milliseconds(500));
      const absl::MutexLock lock(&mutex);
      for (Guest* guest : guests) {
        const std::unique_lock turn(guest->mutex_, std::try_to_lock);
        if (turn && guest->is_waiting_) SendFrame(guest->socket_, frame, 0);
      }
    }
  }

  absl::Mutex mutex;
  std::set<Guest*> guests ABSL_GUARDED_BY(mutex);
  bool has_thread ABSL_GUARDED_BY(mutex) = false;
};

Guest::Guest(int socket) : socket_(socket) {
  Heartbeats& all = Heartbeats::Get();
  const absl::MutexLock lock(&all.mutex);
  all.guests.insert(this);
  if (!all.has_thread) all.has_thread = StartDetachedThread([&all] { all.Beat(); }).ok();
}

Guest::~Guest() {
  Heartbeats& all = Heartbeats::Get();
  const absl::MutexLock lock(&all.mutex);
  all.guests.erase(this);
}

pid_t Guest::process() const { return PeerOfSameUser(socket_).value_or(0); }

bool Guest::is_gone() const {
  pollfd end{socket_, POLLIN, 0};
  return poll(&end, 1, 0) > 0;
}

std::string Guest::Receive(int patience_ms) {
  std::string frame = ReceiveFrame(socket_, patience_ms).value_or("");
  const std::lock_guard lock(mutex_);
  is_waiting_ = true;
  return frame;
}

bool Guest::Send(std::string_view frame) {
  PassOnNotices();
  const std::lock_guard lock(mutex_);
  is_waiting_ = false;
  return SendFrame(socket_, frame, kPatienceMs);
}

// Only to a guest that is listening for them.
void Guest::PassOnNotices() {
  const std::lock_guard lock(mutex_);
  const Progress progress{is_waiting_ ? TakeNotices() : ""};
  if (!progress.notices.empty()) SendFrame(socket_, Encode(progress), kPatienceMs);
}

// A guest has paused when neither it nor a descendant has run for that long.
void Guest::AwaitWork(const std::function<void()>& on_pause) const {
  constexpr int kLongestPauseSeconds = 5;
  std::string times;
  pollfd answer{socket_, POLLIN, 0};
  for (int pause = 0; poll(&answer, 1, 1000) <= 0;) {
    if (pause == kLongestPauseSeconds) continue;
    const std::string before = std::exchange(times, ProcessorTimesOfFamily(process()));
    pause = times.empty() || times != before ? 0 : pause + 1;
    if (pause == kLongestPauseSeconds) on_pause();
  }
}

}  // namespace cubind::agent
