#pragma once

#include <functional>
#include <utility>

#include "absl/status/statusor.h"
#include "client/deposit.h"

namespace cubind::dropin {

// The right to make a deposit. While it lives, all others who ask for that deposit wait. If it
// ends with neither Deposit nor Fail, the next of them gets it.
class Lease {
 public:
  using End = std::function<absl::Status(absl::StatusOr<Made>)>;

  // `end_late` stores a result once the lease has been given away.
  Lease(End end, End end_late) : end_(std::move(end)), end_late_(std::move(end_late)) {}
  Lease(Lease&& other) noexcept
      : end_(std::exchange(other.end_, nullptr)), end_late_(std::move(other.end_late_)) {}
  ~Lease() { EndWith(absl::CancelledError("the lease was given up")).IgnoreError(); }

  // Returns once the server has it.
  absl::Status Deposit(Made made) { return EndWith(std::move(made)); }
  // The work failed, or cannot be stored: each of those who wait goes on by itself.
  void Fail() { EndWith(absl::AbortedError("there is nothing to deposit")).IgnoreError(); }
  // The work has stopped, and may go on later: the next of those who wait need not wait for that.
  void GiveWay() {
    EndWith(absl::CancelledError("the work has stopped")).IgnoreError();
    end_ = end_late_;
  }

 private:
  absl::Status EndWith(absl::StatusOr<Made> made) {
    return end_ ? std::exchange(end_, nullptr)(std::move(made)) : absl::OkStatus();
  }

  End end_;
  End end_late_;
};

}  // namespace cubind::dropin
