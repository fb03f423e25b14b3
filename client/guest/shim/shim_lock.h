#pragma once

#include <pthread.h>

namespace cubind::shim {

// Holds the one lock that guards the shim's tables. It is safe across fork. Nothing calls the
// dynamic loader under it, because a library's constructor can call the shim under the loader's.
class ShimLock {
 public:
  ShimLock() { Lock(); }
  ~ShimLock() { Unlock(); }
  ShimLock(const ShimLock&) = delete;
  ShimLock& operator=(const ShimLock&) = delete;

  static void GuardForks() { pthread_atfork(Lock, Unlock, Unlock); }

 private:
  static void Lock() { pthread_mutex_lock(&mutex_); }
  static void Unlock() { pthread_mutex_unlock(&mutex_); }

  static inline pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace cubind::shim
