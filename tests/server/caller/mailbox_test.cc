#include "server/caller/mailbox.h"

#include <gtest/gtest.h>

#include <future>
#include <thread>

namespace cubind {
namespace {

constexpr absl::Duration kForever = absl::InfiniteDuration();

std::future<absl::Status> Post(Mailbox& mailbox, std::function<absl::Status()> errand) {
  return std::async(std::launch::async, [&mailbox, errand = std::move(errand)] {
    return mailbox.Run(errand, kForever);
  });
}

TEST(Mailbox, AnErrandRunsOnTheRequestsThread) {
  Mailbox mailbox;
  std::thread::id runner;
  auto job = Post(mailbox, [&] {
    runner = std::this_thread::get_id();
    return absl::OkStatus();
  });
  EXPECT_TRUE(mailbox.Serve(kForever).ok());
  EXPECT_TRUE(job.get().ok());
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(Mailbox, AFailedErrandIsTheRequestsErrorAndCancelsTheJob) {
  Mailbox mailbox;
  auto job = Post(mailbox, [] { return absl::OutOfRangeError("too large"); });
  EXPECT_EQ(mailbox.Serve(kForever), absl::OutOfRangeError("too large"));
  mailbox.Close();
  EXPECT_TRUE(absl::IsCancelled(job.get()));
}

TEST(Mailbox, AJobDoesNotWaitForARequestThatIsSilentOrOver) {
  Mailbox mailbox;
  const auto errand = [] { return absl::InternalError("it ran"); };
  EXPECT_TRUE(absl::IsCancelled(mailbox.Run(errand, absl::Milliseconds(1))));
  mailbox.Close();
  EXPECT_TRUE(absl::IsCancelled(mailbox.Run(errand, kForever)));
  EXPECT_TRUE(mailbox.Serve(absl::ZeroDuration()).ok());
}

TEST(Mailbox, AWakeThatCameEarlyIsNotLost) {
  Mailbox mailbox;
  mailbox.Wake();
  EXPECT_TRUE(mailbox.Serve(kForever).ok());
}

}  // namespace
}  // namespace cubind
