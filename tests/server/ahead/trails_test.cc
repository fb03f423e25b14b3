#include "server/ahead/trails.h"

#include "cache/local/local_store.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

class TrailsTest : public ::testing::Test {
 protected:
  static TrailStep Step(const std::string& run, uint64_t subject, uint64_t variant = 0) {
    return {subject, variant, Digest::Of(absl::StrCat(run, " ", subject, " ", variant))};
  }
  static bool Append(Trails& trails, const std::string& run, const TrailStep& step) {
    return trails.Append(run, step.result_key, [&] { return step; });
  }
  void Walk(const std::string& run, uint64_t first, uint64_t count) {
    for (uint64_t i = first; i < first + count; ++i) Append(trails_, run, Step(run, i));
  }

  TempFolder folder_;
  std::unique_ptr<LocalStore> store_ = LocalStore::Open(folder_.path(), 1 << 30).value();
  Tier cache_{*store_};
  Trails trails_{cache_};
};

TEST_F(TrailsTest, ARunThatWasCutShortDoesNotHideAWholeOne) {
  Walk("whole", 0, 10);
  Walk("short", 0, 3);
  Walk("now", 0, 20);
  const auto sequels = trails_.SequelsOf("now", Step("now", 1));
  ASSERT_EQ(sequels.size(), 2U);
  EXPECT_EQ(sequels[0].size(), 9U);
}

TEST_F(TrailsTest, TheCountTellsVariantsApartWhenAllTheirOptionsHaveChanged) {
  for (uint64_t variant = 0; variant < 4; ++variant)
    Append(trails_, "then", Step("then", 7, variant));
  Append(trails_, "now", Step("now", 7, 10));
  Append(trails_, "now", Step("now", 7, 11));
  EXPECT_EQ(trails_.SequelsOf("now", Step("now", 7, 11)).at(0).at(0).variant, 1U);
  EXPECT_EQ(trails_.SequelsOf("other", Step("other", 7, 2)).at(0).at(0).variant, 2U);
}

TEST_F(TrailsTest, AreBoundedAndTheNewestOutliveARestart) {
  Walk("long", 0, Trails::kMaxSteps);
  EXPECT_FALSE(Append(trails_, "long", Step("long", Trails::kMaxSteps)));
  const uint64_t last = 2 * Trails::kMaxTrails;
  for (uint64_t run = 1; run <= last; ++run) {
    Walk(absl::StrCat(run), run << 20, 2);
    trails_.Save();
  }
  Trails reopened(cache_);
  size_t known = 0;
  for (uint64_t run = 1; run <= last; ++run) {
    known += reopened.SequelsOf("now", Step("now", run << 20)).size();
  }
  EXPECT_EQ(known, Trails::kMaxTrails);
  EXPECT_EQ(reopened.SequelsOf("now", Step("now", last << 20)).size(), 1U);
}

TEST_F(TrailsTest, SingleCommandsAndRepeatsPushOutNoOtherProgram) {
  Walk("program", 0, 2);
  for (uint64_t run = 0; run < 2 * Trails::kMaxTrails; ++run) {
    Walk(absl::StrCat("command", run), 100 + run, 1);
    Walk(absl::StrCat("repeat", run), 10, 2);
    trails_.Save();
  }
  EXPECT_EQ(trails_.SequelsOf("now", Step("now", 0)).size(), 1U);
}

}  // namespace
}  // namespace cubind::test
