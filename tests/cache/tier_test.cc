#include "cache/tier.h"

#include <gmock/gmock.h>

#include <future>

#include "absl/synchronization/notification.h"
#include "cache/local/local_store.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

using ::testing::ElementsAre;

// A store whose reads first go through `before_read`.
class TroubledStore : public Store {
 public:
  absl::StatusOr<std::string> Get(Table table, const Digest& key) override {
    const absl::Status status = before_read(key);
    return status.ok() ? store_->Get(table, key) : status;
  }
  absl::Status Put(absl::Span<const Record> records) override { return store_->Put(records); }

  std::function<absl::Status(const Digest&)> before_read = [](const Digest&) {
    return absl::OkStatus();
  };

 private:
  TempFolder folder_;
  std::unique_ptr<LocalStore> store_ = LocalStore::Open(folder_.path(), 1 << 30).value();
};

TEST(TierLists, OneThatCannotBeReadIsLeftAlone) {
  TroubledStore store;
  Tier tier(store);
  const Digest key = Digest::Of("list");
  ASSERT_TRUE(tier.AddToList(key, "a", 9));
  const auto sound =
      std::exchange(store.before_read, [](const Digest&) { return absl::UnavailableError(""); });
  EXPECT_FALSE(tier.AddToList(key, "b", 9));
  store.before_read = sound;
  ASSERT_TRUE(tier.AddToList(key, "c", 9));
  EXPECT_THAT(tier.GetList(key).items(), ElementsAre("c", "a"));
}

TEST(TierLists, OneThatIsSlowHoldsUpNoOther) {
  TroubledStore store;
  Tier tier(store);
  absl::Notification is_reading;
  absl::Notification may_go_on;
  store.before_read = [&](const Digest& key) {
    if (key != Digest::Of("slow")) return absl::OkStatus();
    is_reading.Notify();
    may_go_on.WaitForNotification();
    return absl::OkStatus();
  };
  auto slow =
      std::async(std::launch::async, [&] { return tier.AddToList(Digest::Of("slow"), "a", 9); });
  is_reading.WaitForNotification();
  EXPECT_TRUE(tier.AddToList(Digest::Of("other"), "a", 9));
  may_go_on.Notify();
  EXPECT_TRUE(slow.get());
}

}  // namespace
}  // namespace cubind::test
