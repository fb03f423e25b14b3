#include "server/rpc/response_budget.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "absl/time/clock.h"

namespace cubind::test {
namespace {

using Share = ResponseBudget::Share;

constexpr uint64_t kLarge = 2 * ResponseBudget::kSmall;
constexpr absl::Duration kEndless = absl::Hours(1);

TEST(ResponseBudget, HoldsNoMoreThanItsBytesAndServesEveryone) {
  ResponseBudget budget(3 * kLarge, kEndless);
  std::atomic<int> holders = 0;
  std::vector<std::jthread> threads(32);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Share share(budget);
      share.Grow(kLarge);
      EXPECT_LE(++holders, 3);
      absl::SleepFor(absl::Milliseconds(2));
      --holders;
    });
  }
}

// Each of these would hang for an hour.
TEST(ResponseBudget, NoWaitIsForOneselfOrForASmallResult) {
  ResponseBudget budget(3 * kLarge, kEndless);
  Share alone(budget);
  alone.Grow(100 * kLarge);
  alone.Grow(kLarge);
  Share(budget).Grow(ResponseBudget::kSmall);
}

TEST(ResponseBudget, AShareThatIsNeverGivenBackHoldsOthersUpOnlyForAWhile) {
  const absl::Duration patience = absl::Milliseconds(50);
  ResponseBudget budget(kLarge, patience);
  const absl::Time start = absl::Now();
  Share stalled(budget);
  stalled.Grow(kLarge);
  Share(budget).Grow(kLarge);
  EXPECT_GE(absl::Now() - start, patience);
}

}  // namespace
}  // namespace cubind::test
