#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "base/status.h"

namespace cubind {

// Makes calls on a mount that may hang. Nothing can interrupt such a call, so it runs on a thread
// of its own, which is left behind when it is late. Until that thread is back, all other calls fail
// at once. Thread-safe.
//
// Only time in which the call is blocked and makes no progress counts, so a busy machine makes none
// late. Right after one guard has given up, the others wait only briefly: their files are often on
// the same mount, and the waits would add up.
class MountGuard {
 public:
  // A client may wait before its daemon does, and the two must stay below 5 s.
  static constexpr std::chrono::milliseconds kPatience{2'500};
  static constexpr std::chrono::milliseconds kClientsPatience{1'750};

  using Warn = std::function<void(absl::string_view)>;

  // `name` is for messages, such as "the pack /opt/app.pack". `warn` hears when it starts to hang.
  explicit MountGuard(std::string name, Warn warn = nullptr)
      : name_(std::move(name)), warn_(std::move(warn)) {}

  // `call` returns a Status or StatusOr, and must own all that it uses. A late one is UNAVAILABLE,
  // and one that gets no thread RESOURCE_EXHAUSTED.
  template <typename Call>
  std::invoke_result_t<Call> Run(Call call, std::chrono::milliseconds patience = kPatience) {
    const auto result = std::make_shared<std::optional<std::invoke_result_t<Call>>>();
    CUBIND_RETURN_IF_ERROR(Await([result, call = std::move(call)] { *result = call(); }, patience));
    return *std::move(*result);
  }

  // The same, but it spares the thread while `path`, and what is linked in it, is on a local disk.
  // Every call of one guard must name the same.
  template <typename Call>
  std::invoke_result_t<Call> RunAt(const std::string& path, Call call) {
    return IsLocal(path) ? call() : Run(std::move(call));
  }

  // For a long call, after each step. It does nothing on a thread that is not a guard's.
  static void NoteProgress();

  // Fails while a call is late.
  absl::Status health() const;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Await(std::function<void()> call, std::chrono::milliseconds patience);
  bool IsLocal(const std::string& path);

  const std::string name_;
  const Warn warn_;
  const std::shared_ptr<std::atomic<int>> late_calls_ = std::make_shared<std::atomic<int>>(0);
  std::atomic<bool> is_local_ = false;
  std::atomic<Clock::time_point> next_look_ = Clock::time_point::min();
};

}  // namespace cubind
