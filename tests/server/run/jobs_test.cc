#include <signal.h>

#include <filesystem>
#include <future>

#include "base/os/spawn.h"
#include "tests/server/fragments.h"

namespace cubind::test {
namespace {

using Code = absl::StatusCode;

// Runs until it is killed.
BuildSpec Endless(int variant = 0) {
  return For(Text(SlowMacros(50), {absl::StrCat("-DV=", variant)}));
}

auto Begin(Connection& client, const BuildSpec& spec) {
  return std::async(std::launch::async, [&client, spec] { return client.Build(spec); });
}

std::unique_ptr<Process> BeginEndlessCommand(const TestDaemon& daemon, const std::string& variant) {
  Command command = daemon.Client({"compile", "-", "--arch", "90", "-D", variant});
  command.input = SlowMacros(50);
  return std::make_unique<Process>(command);
}

bool HasEnded(pid_t process) {
  const char state = ProcessState(process);
  return state == 'Z' || state == '\0';
}

TEST(Jobs, AHundredThreadsCauseOneCompile) {
  const TestDaemon daemon;
  Connection client(daemon.settings());
  std::vector<decltype(Begin(client, {}))> builds(100);
  for (auto& build : builds) build = Begin(client, For(Text(kSaxpy)));
  const std::string cubin = Directly(Text(kSaxpy)).cubin;
  for (auto& build : builds) EXPECT_THAT(build.get().value().at(0), HasCode(cubin));
  const v1::Stats stats = daemon.stats();
  EXPECT_EQ(stats.compiles(), 1U);
  EXPECT_EQ(stats.hits() + stats.joins(), 99U);
}

TEST(Jobs, AKilledWorkerCostsItsOwnJobAtMost) {
  const TestDaemon daemon;
  Connection client(daemon.settings());
  auto doomed = Begin(client, Endless());
  ASSERT_TRUE(Eventually([&] { return daemon.stats().compiles() == 1; }));
  for (const pid_t worker : daemon.workers()) kill(worker, SIGKILL);
  EXPECT_THAT(doomed.get(), FailsWith(Code::kInternal, "the worker crashed (signal 9"));
  EXPECT_TRUE(Build(client, For(Text(kSaxpy))).succeeded());
  EXPECT_EQ(daemon.stats().worker_crashes(), 1U);

  const pid_t parent = ChildrenOf(daemon.id()).at(0);
  const std::vector<pid_t> workers = daemon.workers();
  kill(parent, SIGKILL);
  ASSERT_TRUE(Eventually([&] { return std::ranges::all_of(workers, HasEnded); }));
  EXPECT_TRUE(Build(client, For(Text(Storing("1")))).succeeded());
}

TEST(Jobs, ASpareThatDiesBeforeItHasAJobCostsNone) {
  const TestDaemon daemon;
  Connection client(daemon.settings());
  const std::vector<pid_t> spares = daemon.AwaitSpares(2);
  // Like one that is dying, a stopped process has its socket and reads nothing.
  for (const pid_t spare : spares) Suspend(spare);
  auto build = Begin(client, For(Text(kSaxpy)));
  ASSERT_TRUE(Eventually([&] { return daemon.stats().running_jobs() == 1; }));
  for (const pid_t spare : spares) kill(spare, SIGKILL);
  EXPECT_THAT(build.get().value().at(0), HasCode(Directly(Text(kSaxpy)).cubin));
  EXPECT_EQ(daemon.stats().worker_crashes(), 0U);
}

TEST(Jobs, WorkersDieWithTheDaemon) {
  TestDaemon daemon;
  daemon.AwaitSpares(2);
  const auto client = BeginEndlessCommand(daemon, "A");
  ASSERT_TRUE(Eventually([&] { return daemon.stats().compiles() == 1; }));
  const std::vector<pid_t> workers = daemon.workers();
  ASSERT_EQ(workers.size(), 2U);
  daemon.Kill();
  EXPECT_TRUE(Eventually([&] { return std::ranges::all_of(workers, HasEnded); }));
  EXPECT_EQ(client->Wait().code, 3);
}

TEST(Jobs, AJobEndsAtItsLimitOfTimeOrMemory) {
  const TestDaemon hurried({"--job-timeout", "1s"});
  EXPECT_THAT(Connection(hurried.settings()).Build(Endless()),
              FailsWith(Code::kDeadlineExceeded, "--job-timeout"));
  const TestDaemon cramped({"--job-memory", "200MiB"});
  Connection client(cramped.settings());
  EXPECT_THAT(client.Build(For(Text("__device__ char big[1500 << 20] = {1};"))),
              FailsWith(Code::kResourceExhausted, "--job-memory"));
  EXPECT_TRUE(Build(client, For(Text(kSaxpy))).succeeded());
}

TEST(Jobs, HitsPassAFullQueueAndAbandonedJobsMakeRoom) {
  const TestDaemon daemon({"--workers", "1", "--max-queue", "1"});
  Connection client(daemon.settings());
  ASSERT_TRUE(Build(client, For(Text(kSaxpy))).succeeded());
  auto running = BeginEndlessCommand(daemon, "A");
  auto waiting = BeginEndlessCommand(daemon, "B");
  ASSERT_TRUE(Eventually([&] {
    const v1::Stats stats = daemon.stats();
    return stats.running_jobs() == 1 && stats.queued_jobs() == 1;
  }));
  EXPECT_EQ(Build(client, For(Text(kSaxpy))).origin(), v1::ORIGIN_CACHE);
  EXPECT_THAT(client.Build(For(Text(Storing("1")))),
              FailsWith(Code::kResourceExhausted, "--max-queue"));

  running.reset();
  waiting.reset();
  ASSERT_TRUE(Eventually(
      [&] { return daemon.stats().running_jobs() + daemon.stats().queued_jobs() == 0; }));
  EXPECT_TRUE(Build(client, For(Text(Storing("1")))).succeeded());
}

TEST(Jobs, AClientWithOneJobDoesNotWaitForAnotherClientsMany) {
  TestDaemon daemon({"--workers", "1"});
  auto blocker = BeginEndlessCommand(daemon, "A");
  ASSERT_TRUE(Eventually([&] { return daemon.stats().running_jobs() == 1; }));
  Connection greedy(daemon.settings());
  std::vector<decltype(Begin(greedy, {}))> many(6);
  for (size_t i = 0; i < many.size(); ++i)
    many[i] = Begin(greedy, For(Text(Storing(absl::StrCat(i)))));
  ASSERT_TRUE(Eventually([&] { return daemon.stats().queued_jobs() == 6; }));
  Command one = daemon.Client({"compile", "-", "--arch", "90", "-o", "/dev/null"});
  one.input = kSaxpy;
  Process modest(one);
  ASSERT_TRUE(Eventually([&] { return daemon.stats().queued_jobs() == 7; }));
  blocker.reset();
  EXPECT_EQ(modest.Wait().code, 0);
  many.clear();

  const std::string log = daemon.process().err();
  const size_t second_of_many = log.find("\"k.cu\"", log.find("\"k.cu\"") + 1);
  EXPECT_LT(log.rfind("\"stdin.cu\""), second_of_many) << log;
}

TEST(Jobs, EachLimitOfARequestIsRefusedByName) {
  const TestDaemon daemon({"--max-file-size", "1KiB", "--max-request-size", "4KiB", "--max-files",
                           "8", "--max-fragments", "2", "--max-targets", "1"});
  Connection client(daemon.settings());
  const auto including = [](const TempFolder& folder, int count, size_t size) {
    std::string text;
    for (int i = 0; i < count; ++i) {
      folder.Write(absl::StrCat(i, ".h"), absl::StrCat("//", i, std::string(size, ' ')));
      absl::StrAppend(&text, "#include \"", i, ".h\"\n");
    }
    return For(File(folder.Write("k.cu", text)));
  };
  BuildSpec two_targets = For(Text(kSaxpy));
  two_targets.targets.push_back({.number = 80});
  const TempFolder folder;
  EXPECT_THAT(client.Build(For(Text(std::string(2000, ' ')))),
              FailsWith(Code::kOutOfRange, "--max-file-size"));
  EXPECT_THAT(client.Build(including(folder, 1, 2000)),
              FailsWith(Code::kOutOfRange, folder / "0.h has"));
  EXPECT_THAT(client.Build(including(folder, 6, 900)),
              FailsWith(Code::kOutOfRange, "--max-request-size"));
  EXPECT_THAT(client.Build(including(folder, 9, 0)), FailsWith(Code::kOutOfRange, "--max-files"));
  EXPECT_THAT(client.Build(For(LinkOf({"a", "b", "c"}))),
              FailsWith(Code::kOutOfRange, "--max-fragments"));
  EXPECT_THAT(client.Build(two_targets), FailsWith(Code::kOutOfRange, "--max-targets"));
  EXPECT_TRUE(Build(client, including(folder, 8, 0)).succeeded());
}

}  // namespace
}  // namespace cubind::test
