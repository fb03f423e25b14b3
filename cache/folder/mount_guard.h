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
class MountGuard {
 public:
  static constexpr std::chrono::milliseconds kPatience{5'000};

  explicit MountGuard(std::string folder) : folder_(std::move(folder)) {}

  // `call` returns a Status or StatusOr, and must own all that it uses. A late one is UNAVAILABLE.
  template <typename Call>
  std::invoke_result_t<Call> Run(Call call, std::chrono::milliseconds patience = kPatience) {
    const auto result = std::make_shared<std::optional<std::invoke_result_t<Call>>>();
    CUBIND_RETURN_IF_ERROR(Await([result, call = std::move(call)] { *result = call(); }, patience));
    return *std::move(*result);
  }

  // Fails while a call is late.
  absl::Status health() const;

 private:
  absl::Status Await(std::function<void()> call, std::chrono::milliseconds patience);

  const std::string folder_;
  const std::shared_ptr<std::atomic<int>> late_calls_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace cubind
