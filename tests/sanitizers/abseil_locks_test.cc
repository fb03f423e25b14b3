#include <gtest/gtest.h>
#include <sanitizer/common_interface_defs.h>

#include <cstdlib>
#include <thread>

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

}  // namespace
}  // namespace cubind::test
