// Shows Abseil's locks to ThreadSanitizer, which cannot see into a distribution's build of them.
// Each function here takes the place of Abseil's for cubind's own code, and calls it.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <atomic>
#include <string>
#include <typeinfo>

#include "absl/base/internal/spinlock_wait.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

namespace {

constexpr char kLock[] = "4LockEv";
constexpr char kLockWhen[] = "8LockWhenERKNS0_9ConditionE";
constexpr char kUnlock[] = "6UnlockEv";
constexpr char kReaderLock[] = "10ReaderLockEv";
constexpr char kReaderUnlock[] = "12ReaderUnlockEv";
constexpr char kAwait[] = "5AwaitERKNS0_9ConditionE";
constexpr char kAwaitWithTimeout[] = "16AwaitWithTimeoutERKNS0_9ConditionENS0_8DurationE";
constexpr char kWait[] = "4WaitEPNS0_5MutexE";
constexpr char kWaitWithDeadline[] = "16WaitWithDeadlineEPNS0_5MutexENS0_4TimeE";
constexpr char kNotify[] = "6NotifyEv";
constexpr char kWaitForNotification[] = "30WaitForNotificationWithTimeoutENS0_8DurationE";
constexpr char kSpinLockWait[] =
    "12SpinLockWaitEPSt6atomicIjEiPKNS1_22SpinLockWaitTransitionENS1_14SchedulingModeE";

// Calls Abseil's own member function. `kName` is the part of its symbol after the class's name.
template <const char* kName, typename Result = void, typename Class, typename... Arguments>
Result CallReal(Class* object, Arguments... arguments) {
  // Relaxed, so that it orders nothing else in the sanitizer's eyes.
  static constinit std::atomic<void*> known = nullptr;
  void* function = known.load(std::memory_order_relaxed);
  if (function == nullptr) {
    const std::string type = typeid(Class).name();
    const std::string symbol =
        (std::is_const_v<Class> ? "_ZNK" : "_ZN") + type.substr(1, type.size() - 2) + kName;
    function = dlsym(RTLD_DEFAULT, symbol.c_str());
    known.store(function, std::memory_order_relaxed);
  }
  return reinterpret_cast<Result (*)(Class*, Arguments...)>(function)(object, arguments...);
}

template <typename Call>
void Locking(absl::Mutex* mutex, unsigned flags, Call call) {
  __tsan_mutex_pre_lock(mutex, flags);
  call();
  __tsan_mutex_post_lock(mutex, flags, 0);
}

template <typename Call>
void Unlocking(absl::Mutex* mutex, unsigned flags, Call call) {
  __tsan_mutex_pre_unlock(mutex, flags);
  call();
  __tsan_mutex_post_unlock(mutex, flags);
}

// For a call that lets go of an exclusive lock, and takes it again.
template <typename Call>
void Waiting(absl::Mutex* mutex, Call call) {
  Unlocking(mutex, 0, [] {});
  Locking(mutex, 0, call);
}

}  // namespace

void absl::Mutex::Lock() {
  Locking(this, 0, [&] { CallReal<kLock>(this); });
}

void absl::Mutex::LockWhen(const Condition& cond) {
  Locking(this, 0, [&] { CallReal<kLockWhen>(this, &cond); });
}

void absl::Mutex::Unlock() {
  Unlocking(this, 0, [&] { CallReal<kUnlock>(this); });
}

void absl::Mutex::ReaderLock() {
  Locking(this, __tsan_mutex_read_lock, [&] { CallReal<kReaderLock>(this); });
}

void absl::Mutex::ReaderUnlock() {
  Unlocking(this, __tsan_mutex_read_lock, [&] { CallReal<kReaderUnlock>(this); });
}

void absl::Mutex::Await(const Condition& cond) {
  Waiting(this, [&] { CallReal<kAwait>(this, &cond); });
}

bool absl::Mutex::AwaitWithTimeout(const Condition& cond, absl::Duration timeout) {
  bool is_true = false;
  Waiting(this, [&] { is_true = CallReal<kAwaitWithTimeout, bool>(this, &cond, timeout); });
  return is_true;
}

void absl::CondVar::Wait(Mutex* mu) {
  Waiting(mu, [&] { CallReal<kWait>(this, mu); });
}

bool absl::CondVar::WaitWithDeadline(Mutex* mu, absl::Time deadline) {
  bool is_late = false;
  Waiting(mu, [&] { is_late = CallReal<kWaitWithDeadline, bool>(this, mu, deadline); });
  return is_late;
}

void absl::Notification::Notify() {
  __tsan_release(&notified_yet_);
  CallReal<kNotify>(this);
}

void absl::Notification::WaitForNotification() const {
  WaitForNotificationWithTimeout(absl::InfiniteDuration());
}

// HasBeenNotified is inline, so the sanitizer sees it acquire what Notify released.
bool absl::Notification::WaitForNotificationWithTimeout(absl::Duration timeout) const {
  return CallReal<kWaitForNotification, bool>(this, timeout) && HasBeenNotified();
}

// absl::call_once releases its word inline, but a thread that waits for it acquires it in here.
uint32_t absl::base_internal::SpinLockWait(std::atomic<uint32_t>* w, int n,
                                           const SpinLockWaitTransition trans[],
                                           SchedulingMode scheduling_mode) {
  const std::string type = typeid(SpinLockWaitTransition).name();
  const std::string scope = type.substr(0, type.find("22SpinLockWaitTransition"));
  void* real = dlsym(RTLD_DEFAULT, ("_Z" + scope + kSpinLockWait).c_str());
  const uint32_t old =
      reinterpret_cast<decltype(&SpinLockWait)>(real)(w, n, trans, scheduling_mode);
  __tsan_acquire(w);
  return old;
}
