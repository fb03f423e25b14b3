#include <gtest/gtest.h>
#include <sanitizer/common_interface_defs.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "absl/base/call_once.h"
#include "absl/synchronization/mutex.h"

namespace cubind::test {
namespace {

// Two threads write one number, each under the lock that it is given.
template <typename Lock>
[[noreturn]] void WriteAndExit(absl::Mutex& first, absl::Mutex& second) {
  __sanitizer_set_report_path("stderr");
  [[maybe_unused]] int number = 0;
  const auto write = [&](absl::Mutex* mutex) {
    for (int i = 0; i < 1000; ++i) {
      const Lock lock(mutex);
      ++number;
    }
  };
  {
    const std::jthread one(write, &first);
    const std::jthread other(write, &second);
  }
  std::exit(0);
}

TEST(AbseilLocks, OrderWhatTheyGuardAndHideNoRace) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto is_clean = ::testing::ExitedWithCode(0);
  absl::Mutex a;
  absl::Mutex b;
  EXPECT_EXIT(WriteAndExit<absl::MutexLock>(a, a), is_clean, "");
  EXPECT_DEATH(WriteAndExit<absl::MutexLock>(a, b), "data race");
  EXPECT_DEATH(WriteAndExit<absl::ReaderMutexLock>(a, a), "data race");
}

// The call returns only once a second thread waits for it, which then reads what it wrote.
[[noreturn]] void InitializeAndExit() {
  __sanitizer_set_report_path("stderr");
  absl::once_flag once;
  int number = 0;
  const auto initialize = [&] {
    number = 1;
    const std::atomic<uint32_t>& word = *absl::base_internal::ControlWord(&once);
    while (word.load(std::memory_order_relaxed) != absl::base_internal::kOnceWaiter) {
      std::this_thread::yield();
    }
  };
  const auto read = [&] {
    absl::call_once(once, initialize);
    if (number != 1) std::abort();
  };
  {
    const std::jthread one(read);
    const std::jthread other(read);
  }
  std::exit(0);
}

TEST(AbseilLocks, ACallOnceComesBeforeThoseWhoWaitedForIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(InitializeAndExit(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace cubind::test
