#include "server/run/scheduler.h"

#include <list>

#include "absl/time/clock.h"
#include "tests/server/request_parts.h"

namespace cubind::test {
namespace {

using ::testing::ElementsAre;
using Ticket = std::unique_ptr<Scheduler::Ticket>;

// Its jobs run until they are let go or unwanted.
class SchedulerTest : public RequestParts {
 protected:
  Caller& As(Caller::Terms terms) {
    return *callers_.emplace_back(NewCaller(nobody_, std::move(terms)));
  }
  Caller& Guesser() {
    return As({.is_background = true, .premise = std::make_shared<records::Recipe>()});
  }

  absl::StatusOr<Ticket> Join(Scheduler& scheduler, Caller& caller, const std::string& name) {
    const Digest key = Digest::Of(name);
    return scheduler.Join(
        {key, key, scheduler.Epoch(key)}, caller, [this, name](const auto& is_wanted) {
          {
            const absl::MutexLock lock(&mutex_);
            started_.push_back(name);
          }
          while (is_wanted() && !may_end_) absl::SleepFor(absl::Milliseconds(1));
          return is_wanted() ? Outcome{Outcome::Built()} : Outcome::Of(absl::CancelledError(""));
        });
  }

  Words AwaitStarts(size_t count) {
    Words started;
    EXPECT_TRUE(Eventually([&] {
      const absl::MutexLock lock(&mutex_);
      return (started = started_).size() >= count;
    }));
    return started;
  }

  std::atomic<bool> may_end_ = false;

 private:
  Peer nobody_;
  std::list<std::shared_ptr<Caller>> callers_;
  absl::Mutex mutex_;
  Words started_ ABSL_GUARDED_BY(mutex_);
};

TEST_F(SchedulerTest, AJobRunsOnceAndOutlivesItsFirstCaller) {
  Scheduler scheduler(2, 8);
  Ticket first = Join(scheduler, As({"a"}), "job").value();
  const Ticket second = Join(scheduler, As({"b"}), "job").value();
  EXPECT_TRUE(first->is_first() && !second->is_first());
  first.reset();
  may_end_ = true;
  ASSERT_TRUE(Eventually([&] { return second->outcome() != nullptr; }));
  EXPECT_NE(second->outcome()->built(), nullptr);
  EXPECT_THAT(AwaitStarts(1), ElementsAre("job"));
}

TEST_F(SchedulerTest, AJobThatRunsOutOfMemoryFailsAlone) {
  Scheduler scheduler(1, 8);
  const Digest key = Digest::Of("large");
  const auto work = [](const auto&) -> Outcome { throw std::bad_alloc(); };
  const Ticket large = scheduler.Join({key, key, scheduler.Epoch(key)}, As({"a"}), work).value();
  may_end_ = true;
  const Ticket next = Join(scheduler, As({"a"}), "next").value();
  ASSERT_TRUE(Eventually([&] { return next->outcome() != nullptr; }));
  EXPECT_TRUE(absl::IsResourceExhausted(large->outcome()->status()));
  EXPECT_NE(next->outcome()->built(), nullptr);
}

TEST_F(SchedulerTest, AClaimFromBeforeTheJobEndedHasToSearchAgain) {
  Scheduler scheduler(1, 8);
  const Digest key = Digest::Of("job");
  const Scheduler::Claim stale{key, key, scheduler.Epoch(key)};
  may_end_ = true;
  const Ticket ticket = Join(scheduler, As({"a"}), "job").value();
  ASSERT_TRUE(Eventually([&] { return ticket->outcome() != nullptr; }));
  EXPECT_EQ(scheduler.Join(stale, As({"b"}), nullptr).value(), nullptr);
}

TEST_F(SchedulerTest, CallersTakeTurnsThenComeBackgroundJobsThenGuesses) {
  Scheduler scheduler(1, 8);
  std::vector<Ticket> tickets;
  tickets.push_back(Join(scheduler, As({"z"}), "blocker").value());
  AwaitStarts(1);
  tickets.push_back(Join(scheduler, Guesser(), "guess").value());
  tickets.push_back(Join(scheduler, As({.is_background = true}), "warm").value());
  for (const std::string name : {"a1", "a2", "b1"}) {
    tickets.push_back(Join(scheduler, As({name.substr(0, 1)}), name).value());
  }
  may_end_ = true;
  EXPECT_THAT(AwaitStarts(6), ElementsAre("blocker", "a1", "b1", "a2", "warm", "guess"));
}

TEST_F(SchedulerTest, AFullQueueRefusesByNameUntilAJobIsDropped) {
  Scheduler scheduler(1, 1);
  const Ticket running = Join(scheduler, As({"a"}), "1").value();
  Ticket queued = Join(scheduler, As({"a"}), "2").value();
  EXPECT_THAT(Join(scheduler, As({"a"}), "3"),
              FailsWith(absl::StatusCode::kResourceExhausted, "--max-queue"));
  queued.reset();
  EXPECT_TRUE(Join(scheduler, As({"a"}), "3").ok());
}

TEST_F(SchedulerTest, AGuessGivesWayUnlessSomeoneWaitsForIt) {
  Scheduler scheduler(2, 1);
  const Ticket idle = Join(scheduler, Guesser(), "idle").value();
  AwaitStarts(1);
  const Ticket needed = Join(scheduler, Guesser(), "needed").value();
  AwaitStarts(2);
  const Ticket taker = Join(scheduler, As({"a"}), "needed").value();
  EXPECT_FALSE(taker->is_first());

  const Ticket live = Join(scheduler, As({"a"}), "live").value();
  EXPECT_EQ(AwaitStarts(3).back(), "live");
  ASSERT_TRUE(Eventually([&] { return idle->outcome() != nullptr; }));
  EXPECT_TRUE(absl::IsCancelled(idle->outcome()->status()));
  EXPECT_EQ(taker->outcome(), nullptr);
  EXPECT_EQ(scheduler.running(), 2U);
}

TEST_F(SchedulerTest, ARequestReplacesAGuessThatHasNotStarted) {
  Scheduler scheduler(1, 8);
  const Ticket blocker = Join(scheduler, As({"z"}), "blocker").value();
  const Ticket guess = Join(scheduler, Guesser(), "job").value();
  EXPECT_EQ(Join(scheduler, As({"a"}), "job").value(), nullptr);
  EXPECT_TRUE(Join(scheduler, As({"a"}), "job").value()->is_first());
  EXPECT_TRUE(std::holds_alternative<Outcome::Deferred>(guess->outcome()->ending));
}

}  // namespace
}  // namespace cubind::test
