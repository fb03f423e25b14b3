#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace cubind {

// A number, never 0, that differs from that of each process that this one was forked from.
// Unlike getpid, it costs no system call.
int ForkGeneration();

// Ties locks, threads and handles to the process that first used them. A forked child has copies
// of the locks but not the threads that would release them, so it must ask before touching any.
class ProcessClaim {
 public:
  // Returns false if an ancestor of this process made the claim.
  bool Claim() {
    int unclaimed = 0;
    if (owner_.load() == 0) owner_.compare_exchange_strong(unclaimed, ForkGeneration());
    return !inherited();
  }

  bool inherited() const {
    const int owner = owner_.load();
    return owner != 0 && owner != ForkGeneration();
  }

 private:
  std::atomic<int> owner_ = 0;
};

// Makes a T that has a `claim()`. A child that inherited it leaks it, since its destructor could
// wait for ever there.
template <typename T, typename... Arguments>
std::shared_ptr<T> MakeSharedInProcess(Arguments&&... arguments) {
  return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...), [](T* object) {
    if (!object->claim().inherited()) delete object;
  });
}

}  // namespace cubind
