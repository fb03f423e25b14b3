#include "cache/errands.h"

#include <gmock/gmock.h>

#include <atomic>

#include "absl/synchronization/notification.h"

namespace cubind::test {
namespace {

class StoreWithHealth : public Store {
 public:
  absl::StatusOr<std::string> Get(Table, const Digest&) override { return absl::NotFoundError(""); }
  absl::Status Put(absl::Span<const Record>) override { return absl::OkStatus(); }
  absl::Status health() override { return is_up ? absl::OkStatus() : absl::UnavailableError(""); }

  std::atomic<bool> is_up = true;
};

TEST(Errands, ThoseOfOneSubjectKeepTheirOrderAndHoldNoOthersUp) {
  StoreWithHealth store;
  absl::Notification may_go_on;
  std::vector<int> order;
  {
    Errands errands(store, 2);
    errands.Add(Digest::Of("slow"), 7, [&] { may_go_on.WaitForNotification(); });
    for (int i = 0; i < 3; ++i) errands.Add(Digest::Of("slow"), 0, [&, i] { order.push_back(i); });
    errands.Add(Digest::Of("other"), 1, [] { throw std::bad_alloc(); });
    EXPECT_TRUE(errands.Await(Digest::Of("other")));
    EXPECT_EQ(errands.pending_bytes(), 7U);
    store.is_up = false;
    EXPECT_FALSE(errands.Await());
    EXPECT_TRUE(order.empty());
    may_go_on.Notify();
  }
  EXPECT_THAT(order, ::testing::ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace cubind::test
