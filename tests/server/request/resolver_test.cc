#include "server/request/resolver.h"

#include <future>

#include "absl/synchronization/notification.h"
#include "cache/keys.h"
#include "server/caller/job_files.h"
#include "tests/server/request_parts.h"

namespace cubind::test {
namespace {

// Its jobs read /a.h, and their log is what they found there.
class ResolverTest : public RequestParts {
 protected:
  absl::StatusOr<Answer> Resolve(MapClient& client, Caller::Terms terms = {}) {
    const std::shared_ptr<Caller> caller = NewCaller(client, std::move(terms));
    CacheSearch search(*tiers_, *caller, {});
    Resolver resolver(search, scheduler_, nullptr, std::bind_front(&ResolverTest::Work, this),
                      *caller);
    const absl::StatusOr<std::vector<Answer>> answers = resolver.Resolve({job_});
    caller->Leave();
    if (!answers.ok()) return answers.status();
    return answers->at(0);
  }

  // As "ORIGIN_CACHE one".
  std::string With(const std::string& header) {
    MapClient client;
    client.files["/a.h"] = header;
    const Answer answer = Resolve(client).value();
    return v1::Origin_Name(answer.origin) + " " + answer.outcome->verdict()->entry.log();
  }

  Outcome Work(const Job& job, Caller& caller, const std::function<bool()>& /*is_wanted*/) {
    ++runs_;
    if (losses_-- > 0) return Outcome::Of(absl::CancelledError("lost"));
    JobFiles files(job, caller, JobInputs(job, caller));
    v1::Probe probe;
    probe.set_path("/a.h");
    probe.set_read(true);
    Outcome::Built built;
    built.entry.set_log(std::string(files.Answer(probe)->content));
    const records::Recipe recipe = files.TakeRecipe();
    built.key = ResultKey(job.key, ManifestDigest(recipe.client_files()), ManifestDigest({}));
    before_end_();
    tiers_->Put(caller.layers(), {}, job, recipe, built);
    return {built, recipe};
  }

  const Job job_ = NewJob("k.cu");
  std::atomic<int> runs_ = 0;
  std::atomic<int> losses_ = 0;
  std::function<void()> before_end_ = [] {};
  Scheduler scheduler_{2, 8};
};

TEST_F(ResolverTest, AResultIsServedOnlyToAClientWithItsFiles) {
  EXPECT_EQ(With("one"), "ORIGIN_COMPILED one");
  EXPECT_EQ(With("two"), "ORIGIN_COMPILED two");
  EXPECT_EQ(With("one"), "ORIGIN_CACHE one");
  EXPECT_EQ(runs_, 2);
}

TEST_F(ResolverTest, AWaiterWithOtherFilesGetsAJobOfItsOwn) {
  absl::Notification may_end;
  before_end_ = [&] { may_end.WaitForNotification(); };
  const auto begin = [&](const char* header) {
    return std::async(std::launch::async, [this, header] { return With(header); });
  };
  auto first = begin("one");
  ASSERT_TRUE(Eventually([&] { return runs_ == 1; }));
  auto twin = begin("one");
  auto other = begin("two");
  EXPECT_EQ(other.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  may_end.Notify();
  EXPECT_EQ(first.get(), "ORIGIN_COMPILED one");
  EXPECT_THAT(twin.get(), ::testing::AnyOf("ORIGIN_JOINED one", "ORIGIN_CACHE one"));
  EXPECT_EQ(other.get(), "ORIGIN_COMPILED two");
  EXPECT_EQ(runs_, 2);
}

TEST_F(ResolverTest, ALookUpStartsNoJobAndAsksNoQuestion) {
  With("one");
  MapClient client;
  EXPECT_TRUE(absl::IsNotFound(Resolve(client, {.is_lookup = true}).status()));
  EXPECT_EQ(runs_, 1);
  EXPECT_EQ(client.questions, 0);
}

TEST_F(ResolverTest, ALostJobIsTriedAgainButNotForEver) {
  MapClient client;
  losses_ = 100;
  EXPECT_EQ(Resolve(client).status(), absl::CancelledError("lost"));
  losses_ = 2;
  EXPECT_EQ(With("one"), "ORIGIN_COMPILED one");
}

TEST_F(ResolverTest, AReadOnlyTierGivesHitsAndIsNotWritten) {
  const TempFolder baked;
  const std::shared_ptr<LocalStore> layer = LocalStore::Open(baked.path(), 1 << 30).value();
  Outcome::Built built{{.key = ResultKey(job_.key, ManifestDigest({}), ManifestDigest({}))}};
  built.entry.set_log("baked");
  setting_.add_packs(baked.path());
  EXPECT_EQ(With("one"), "ORIGIN_COMPILED one");
  EXPECT_EQ(layer->totals().entries, 0U);
  ASSERT_TRUE(Tier(*layer).PutResult(job_.key, built.key, {}, {}, built.entry));
  // Its owner's writes are followed.
  MapClient client;
  client.files["/a.h"] = "two";
  EXPECT_TRUE(Eventually([&] { return Resolve(client, {.is_lookup = true}).ok(); }));
  EXPECT_EQ(With("two"), "ORIGIN_CACHE baked");
}

}  // namespace
}  // namespace cubind::test
