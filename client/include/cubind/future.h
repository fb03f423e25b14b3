#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <utility>

#include "cubind/error.h"
#include "cubind/export.h"

namespace cubind {
inline namespace abi1 {
namespace internal {

// Changes in the child at each fork.
CUBIND_EXPORT int ProcessToken();

}  // namespace internal

// A result that is on its way. Copies share it, and may outlive the client. Thread-safe.
// Unlike a std::future, it does not wait for ever in a forked child.
template <typename T>
class Future {
 public:
  Future(const Future&) = default;
  Future& operator=(const Future&) = default;

  // Whether Get() would return or throw at once.
  bool IsReady() const { return IsDone() || process_ != internal::ProcessToken(); }

  // Waits for the result, or throws the Error that the call met. It may be called again.
  T Get() const {
    if (!IsDone() && process_ != internal::ProcessToken()) {
      throw Error(ErrorCode::kFailedPrecondition,
                  "this result was asked for before a fork, and comes only to the parent");
    }
    return result_->get();
  }

 private:
  friend struct internal::Access;
  explicit Future(std::shared_ptr<const std::shared_future<T>> result)
      : result_(std::move(result)) {}

  bool IsDone() const {
    return result_->wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  std::shared_ptr<const std::shared_future<T>> result_;
  int process_ = internal::ProcessToken();
};

}  // namespace abi1
}  // namespace cubind
