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

  explicit Lease(End end) : end_(std::move(end)) {}
  Lease(Lease&& other) noexcept : end_(std::exchange(other.end_, nullptr)) {}
  Lease& operator=(Lease&& other) noexcept {
    std::swap(end_, other.end_);
    return *this;
  }
  ~Lease() { EndWith(absl::CancelledError("the lease was given up")).IgnoreError(); }

  // Returns once the server has it.
  absl::Status Deposit(Made made) { return EndWith(std::move(made)); }
  // The work failed, or cannot be stored: each of those who wait goes on by itself.
  void Fail() { EndWith(absl::AbortedError("there is nothing to deposit")).IgnoreError(); }

 private:
  absl::Status EndWith(absl::StatusOr<Made> made) {
    return end_ ? std::exchange(end_, nullptr)(std::move(made)) : absl::OkStatus();
  }

  End end_;
};

}  // namespace cubind::dropin
