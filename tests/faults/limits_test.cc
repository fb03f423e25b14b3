// A daemon at the limits of its cache, its queue and its memory.

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <latch>
#include <thread>

#include "tests/server/fragments.h"
#include "tests/support/mounts.h"

namespace cubind::test {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

SourceSpec Padded(size_t size, const std::string& text) {
  return Text(absl::StrCat("//", std::string(size, 'x'), "\n", text));
}

uint64_t BytesInStatus(pid_t process, const std::string& field) {
  const std::string status = Contents(absl::StrCat("/proc/", process, "/status"));
  return std::stoull(status.substr(status.find(field) + field.size())) << 10;
}

TEST(Limits, FailedBuildsEvictNothingNowOrLater) {
  const TestDaemon daemon({"--cache-size", "8MiB"});
  Connection client(daemon.settings());
  ASSERT_TRUE(Build(client, For(Text(kSaxpy))).succeeded());
  for (const size_t size : {8 * kMiB - 1000, 3 * kMiB, 3 * kMiB + 1, 3 * kMiB + 2}) {
    EXPECT_THAT(Build(client, For(Padded(size, "#error no"))), FailsInCode("#error"));
  }
  EXPECT_FALSE(client.Build(For(LinkOf({std::string(7 * kMiB, '?')}))).ok());
  // This one needs room, and takes it from their sources.
  ASSERT_TRUE(Build(client, For(Padded(4 * kMiB, Storing("1")))).succeeded());
  EXPECT_EQ(daemon.stats().entries(), 2);
  EXPECT_EQ(Build(client, For(Text(kSaxpy))).origin(), v1::ORIGIN_CACHE);

  const uint64_t uploaded = daemon.stats().uploaded_bytes();
  ASSERT_TRUE(Build(client, For(Padded(4 * kMiB, Storing("1")), "sm_80")).succeeded());
  EXPECT_EQ(daemon.stats().uploaded_bytes(), uploaded);
}

TEST(Limits, ARequestWithMoreJobsThanTheQueueHoldsIsServed) {
  const TestDaemon daemon({"--workers", "1", "--max-queue", "1"});
  Connection client(daemon.settings());
  BuildSpec spec = For(Text(kSaxpy));
  for (const char* target : {"sm_75", "sm_80", "sm_86", "sm_89"}) {
    spec.targets.push_back(*Arch::Parse(target));
  }
  const std::vector<v1::Result> results = client.Build(spec).value();
  ASSERT_EQ(results.size(), 5);
  for (const v1::Result& result : results) {
    const DirectSource source{"k.cu", kSaxpy, {"-arch=" + result.target()}};
    EXPECT_THAT(result, HasCode(CompileDirectly(source, Toolkit()).cubin));
  }

  LinkSpec link{{{"", Text(kCaller)}, {"", Text(kTwice)}}};
  for (int i = 0; i < 4; ++i)
    link.fragments.push_back({"", Text(absl::StrCat("__global__ void k", i, "() {}"))});
  EXPECT_TRUE(Build(client, For(link)).succeeded());
}

TEST(Limits, ManyLargeResultsAtOnceTakeBoundedMemory) {
  constexpr size_t kSize = 40 * kMiB;
  constexpr int kClients = 24;
  const TestDaemon daemon;
  const BuildSpec spec = For(Text(absl::StrCat("__device__ long data[", kSize / 8, "] = {1};")));
  // In the first round they share one job, and in the second they hit.
  for (int round = 0; round < 2; ++round) {
    std::latch ready(kClients);
    std::vector<std::jthread> clients(kClients);
    for (std::jthread& thread : clients) {
      thread = std::jthread([&] {
        Connection client(daemon.settings());
        ready.arrive_and_wait();
        EXPECT_GT(Build(client, spec).output().data().size(), kSize);
      });
    }
  }
  EXPECT_EQ(daemon.stats().compiles(), 1);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // Less than one copy for each client, where gRPC alone makes two.
  EXPECT_LT(BytesInStatus(daemon.id(), "VmHWM:"), kClients * kSize * 3 / 4);
#endif
}

TEST(Limits, ALackOfMemoryIsNoErrorInTheCode) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's malloc ends the process where libc's returns null";
#endif
  const TestDaemon daemon({"--workers", "1"});
  Connection client(daemon.settings());
  EXPECT_THAT(Build(client, For(Text("#error catastrophic error: out of memory"))),
              FailsInCode("#error"));
  const pid_t worker = daemon.AwaitSpares(1).at(0);
  const rlim_t bytes = BytesInStatus(worker, "VmData:") + 30 * kMiB;
  const rlimit limit{bytes, bytes};
  ASSERT_EQ(prlimit(worker, RLIMIT_DATA, &limit, nullptr), 0);
  EXPECT_THAT(client.Build(For(Text("#include <cub/cub.cuh>"))),
              FailsWith(absl::StatusCode::kResourceExhausted, "out of memory"));
  EXPECT_EQ(daemon.stats().code_errors(), 1);
}

TEST(Limits, AWarmThatLacksMemoryFailsAndTheDaemonGoesOn) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's malloc ends the process where libc's returns null";
#endif
  const TempFolder folder;
  const std::string pack = folder / "a.pack";
  const TestDaemon maker;
  Connection client(maker.settings());
  ASSERT_TRUE(Build(client, For(Padded(80 * kMiB, kSaxpy))).succeeded());
  ASSERT_EQ(Execute(maker.Client({"export", "--with-sources", pack})).code, 0);

  // There is room for the threads that warm, but not for the source that one of them reads.
  const TestDaemon daemon({"--workers", "1", "--packs", pack});
  ASSERT_EQ(Execute(daemon.Client({"list"})).code, 0);
  rlimit limit{BytesInStatus(daemon.id(), "VmData:") + 64 * kMiB, RLIM_INFINITY};
  ASSERT_EQ(prlimit(daemon.id(), RLIMIT_DATA, &limit, nullptr), 0);
  const Command warm = daemon.Client({"warm", "--arch", "sm_80"});
  const Finished starved = Execute(warm);
  EXPECT_NE(starved.code, 0);
  EXPECT_THAT(starved.err, HasSubstr("the daemon is out of memory"));

  limit.rlim_cur = RLIM_INFINITY;
  ASSERT_EQ(prlimit(daemon.id(), RLIMIT_DATA, &limit, nullptr), 0);
  EXPECT_EQ(Execute(warm).code, 0);
  EXPECT_EQ(daemon.stats().compiles(), 1);
}

TEST(Limits, ALackOfThreadsIsNamed) {
  if (geteuid() != 0 || !MakeMountsPrivate())
    GTEST_SKIP() << "it takes root, to be a user who runs nothing else";
  const InstallationForOthers installation;
  const TempFolder folder;
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  const auto as_user = [&](int threads, const std::string& command) {
    return Execute({{"prlimit", absl::StrCat("--nproc=", threads), "setpriv", "--reuid=54331",
                     "--regid=54331", "--clear-groups", installation.program(), command},
                    {{"CUBIND_CACHE_DIR", folder / "cache"},
                     {"CUBIND_SERVER", ""},
                     {"CUBIND_TOOLCHAIN", installation.toolkit.path()}},
                    folder.path()});
  };
  for (const int threads : {1, 2, 4, 8}) {
    const Finished finished = as_user(threads, "stats");
    EXPECT_EQ(finished.code, 3) << threads;
    EXPECT_THAT(finished.err, HasSubstr("ulimit -u")) << threads;
  }
  EXPECT_EQ(as_user(1000, "stats").code, 0);
  as_user(1000, "stop");
}

TEST(Limits, AWorkerThatWasLeftStoppedIsResumed) {
  TestDaemon daemon({"--workers", "1"});
  Connection client(daemon.settings());
  ASSERT_TRUE(Build(client, For(Text(Storing("1")))).succeeded());
  Suspend(daemon.AwaitSpares(1).at(0));
  EXPECT_THAT(Build(client, For(Text(kSaxpy))), HasCode(Directly(Text(kSaxpy)).cubin));
  EXPECT_THAT(daemon.process().err(), HasSubstr("resuming it"));
}

}  // namespace
}  // namespace cubind::test
