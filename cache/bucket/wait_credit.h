#pragma once

#include <algorithm>

#include "absl/time/time.h"

namespace cubind {

// How much more time programs may lose to a store that is slow or fails. Each prompt call earns a
// little back, so a rare slow one among many does no harm. Calls that wait at the same time are
// charged once.
class WaitCredit {
 public:
  static constexpr absl::Duration kPrompt = absl::Milliseconds(250);

  void Earn() { left_ = std::min(left_ + kPrompt / 50, kFull); }
  void Charge(absl::Time start, absl::Time end) {
    // The first term is for a clock that was set back.
    const absl::Time from = std::max(start, std::min(charged_until_, end));
    left_ = std::max(left_ - (end - from), absl::ZeroDuration());
    charged_until_ = std::max(from, end);
  }
  // After a rest.
  void Renew() { left_ = std::max(left_, kLeast); }

  bool is_spent() const { return left_ == absl::ZeroDuration(); }
  // For the next call.
  absl::Duration patience() const { return std::clamp(left_, kLeast, absl::Seconds(2)); }
  // How long a store that has failed is left alone. One that fails at once has cost nothing.
  absl::Duration rest() const {
    return absl::Seconds(left_ > kFull / 2 ? 1 : left_ > kLeast ? 5 : 30);
  }

 private:
  static constexpr absl::Duration kFull = absl::Seconds(3);
  static constexpr absl::Duration kLeast = absl::Milliseconds(500);

  absl::Duration left_ = kFull;
  absl::Time charged_until_ = absl::InfinitePast();
};

}  // namespace cubind
