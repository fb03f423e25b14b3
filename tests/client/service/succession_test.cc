// Which daemon a client takes for its own, and how one gives way to the next.

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <list>

#include "absl/strings/match.h"
#include "base/net/socket_path.h"
#include "base/os/cache_folder.h"
#include "base/os/install_paths.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kOtherUser = 54330;

class Succession : public ::testing::Test {
 protected:
  // `launcher` is a command such as prlimit, to run the client under.
  Command Compile(const std::string& text, const Words& launcher = {}) const {
    Command command = daemon_.Client({"compile", "-", "--arch", "sm_90", "-o", "-"});
    command.input = text;
    command.words.insert(command.words.begin(), launcher.begin(), launcher.end());
    return command;
  }

  void ExpectCompiles(const std::string& text, const Words& launcher = {}) const {
    const Finished finished = Execute(Compile(text, launcher));
    ASSERT_EQ(finished.code, 0) << finished.err;
    EXPECT_TRUE(finished.out == Directly(Text(text)).cubin);
  }

  std::string Log() const { return Contents(daemon_.cache_folder() + "/daemon.log"); }
  std::string Socket() const { return PrivateSocketOf(daemon_.cache_folder()); }

  const TempFolder temporary_;
  const OwnDaemon daemon_{Variables{{"TMPDIR", temporary_.path()}}};
};

TEST_F(Succession, ADaemonOfAnEarlierGenerationIsReplacedOnceAndItsAnswersAreDropped) {
  Process old({{CUBIND_EARLIER_DAEMON, daemon_.cache_folder(), "--on-demand"}});
  ASSERT_TRUE(Eventually([&] { return IsListening(Socket()); }));
  std::list<Process> clients;
  for (int i = 0; i < 4; ++i) clients.emplace_back(Compile(kSaxpy));
  const std::string cubin = Directly(Text(kSaxpy)).cubin;
  for (Process& client : clients) EXPECT_TRUE(client.Wait().out == cubin) << client.err();
  EXPECT_THAT(old.Wait().out, HasSubstr("told to stop"));
  EXPECT_THAT(Log(), Not(HasSubstr("stopping")));
}

TEST_F(Succession, AnOperatorsDaemonOfAnEarlierGenerationGoesOnServing) {
  Process old({{CUBIND_EARLIER_DAEMON, daemon_.cache_folder()}});
  ASSERT_TRUE(Eventually([&] { return IsListening(Socket()); }));
  EXPECT_EQ(Execute(daemon_.Client({"stats"})).code, 0);
  EXPECT_EQ(old.out(), "");
}

TEST_F(Succession, ADaemonWhoseProgramIsReplacedEnds) {
  const TempFolder root;
  fs::create_directories(root / "libexec/cubind");
  for (const char* file : {"libexec/cubind/cubind-daemon", "libexec/cubind/cubind-worker"}) {
    fs::copy(FindInstalledFile(file).value(), root / file);
  }
  const std::string program = root / "libexec/cubind/cubind-daemon";
  Execute({{program, "serve", "--on-demand", "--cache-dir", daemon_.cache_folder()}});
  ASSERT_TRUE(Eventually([&] { return IsListening(Socket()); }));
  fs::rename(root.Write("next", "another version"), program);
  EXPECT_TRUE(Eventually([&] { return !IsListening(Socket()); }));
  ExpectCompiles(kSaxpy);
}

TEST_F(Succession, SoftLimitsAndTheUmaskAreNotKept) {
#if defined(__SANITIZE_THREAD__)
  const char* stack = "--stack=2000000:";  // It keeps most of a megabyte in each thread's stack.
#else
  const char* stack = "--stack=500000:";
#endif
  ExpectCompiles(kSaxpy, {"sh", "-c", "umask 277; exec \"$@\"", "sh", "prlimit",
                          "--fsize=100000:", "--cpu=50:", "--nofile=30:", stack});
  for (const auto resource : {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_NOFILE}) {
    rlimit limit{};
    ASSERT_EQ(prlimit(daemon_.id(), resource, nullptr, &limit), 0);
    EXPECT_EQ(limit.rlim_cur, limit.rlim_max) << resource;
  }
  EXPECT_EQ(fs::status(daemon_.cache_folder() + "/run").permissions(), fs::perms::owner_all);
}

TEST_F(Succession, AClientIsNotHeldToTheHardLimitsOfAnEarlierOne) {
  const std::pair<const char*, __rlimit_resource> cases[] = {{"--fsize=100000", RLIMIT_FSIZE},
                                                             {"--cpu=50", RLIMIT_CPU},
                                                             {"--nofile=100", RLIMIT_NOFILE},
                                                             {"--stack=1000000", RLIMIT_STACK}};
  for (const auto& [flag, resource] : cases) {
    SCOPED_TRACE(flag);
    const std::string text = Storing(absl::StrCat(static_cast<int>(resource)));
    if (const Finished limited = Execute(Compile(text, {"prlimit", flag})); limited.code != 0) {
      EXPECT_THAT(limited.err, HasSubstr("ulimit"));
    }
    ExpectCompiles(text);
    rlimit own{};
    rlimit daemons{};
    getrlimit(resource, &own);
    prlimit(daemon_.id(), resource, nullptr, &daemons);
    EXPECT_GE(daemons.rlim_max,
              std::min<rlim_t>(own.rlim_max, resource == RLIMIT_NOFILE ? 4096 : 64 << 20));
    ASSERT_EQ(Execute(daemon_.Client({"stop"})).code, 0);
  }
}

TEST_F(Succession, AClientIsNotHeldToAnEarlierOnesNiceness) {
  ExpectCompiles(kSaxpy, {"nice", "-n", "7"});
  ExpectCompiles(kSaxpy);
  EXPECT_LE(getpriority(PRIO_PROCESS, daemon_.id()), std::max(getpriority(PRIO_PROCESS, 0), 0));
}

TEST_F(Succession, ClientsWithDifferentLimitsShareADaemonWhileItServesThem) {
  ExpectCompiles(Storing("1"), {"prlimit", "--cpu=1000"});
  const pid_t first = daemon_.id();
  ExpectCompiles(Storing("2"), {"prlimit", "--nofile=1000"});
  EXPECT_EQ(daemon_.id(), first);
  ASSERT_EQ(Execute(daemon_.Client({"stop"})).code, 0);

  Execute(Compile(Storing("3"), {"prlimit", "--fsize=100000"}));
  ExpectCompiles(Storing("3"), {"prlimit", "--nofile=1000"});
}

TEST_F(Succession, AClientThatWasSuspendedDuringItsTurnHoldsUpNoOther) {
  ASSERT_TRUE(MakePrivateFolder(daemon_.cache_folder() + "/run").ok());
  const UniqueFd turn(open((daemon_.cache_folder() + "/run").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_EQ(flock(turn.get(), LOCK_EX), 0);
  ExpectCompiles(kSaxpy);
}

TEST_F(Succession, ADaemonThatStopsServesItsUserUntilItsJobsAreDone) {
  ExpectCompiles(kSaxpy);
  const pid_t stopping = daemon_.id();
  Process slow(Compile(SlowMacros(50)));
  ASSERT_TRUE(Eventually([&] { return daemon_.stats().running_jobs() == 1; }));
  Process stop(daemon_.Client({"stop"}));
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(Log(), "stopping"); }));
  ExpectCompiles(kSaxpy);
  ExpectCompiles(Storing("1"));
  EXPECT_EQ(daemon_.id(), stopping);
  EXPECT_TRUE(stop.IsRunning());
  slow.Signal(SIGKILL);
  EXPECT_EQ(stop.Wait().out, "Stopped.\n");
}

TEST_F(Succession, RootLeavesAUsersCacheAsItIs) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root";
  ExpectCompiles(kSaxpy);
  ASSERT_EQ(Execute(daemon_.Client({"stop"})).code, 0);
  const std::string user = absl::StrCat(kOtherUser);
  ASSERT_EQ(Execute({{"chown", "-R", user, daemon_.cache_folder()}}).code, 0);

  ExpectCompiles(Storing("1"));
  const Finished server = Execute(daemon_.Client({"serve"}));
  EXPECT_NE(server.code, 0);
  EXPECT_THAT(server.err, HasSubstr("belongs to user " + user));
  EXPECT_EQ(Execute({{"find", daemon_.cache_folder(), "!", "-uid", user}}).out, "");
}

TEST_F(Succession, RootMakesNothingInAHomeThatSudoKept) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root";
  const TempFolder home;
  ASSERT_EQ(chown(home.path().c_str(), kOtherUser, kOtherUser), 0);
  const OwnDaemon daemon({{"CUBIND_CACHE_DIR", ""},
                          {"XDG_CACHE_HOME", ""},
                          {"HOME", home.path()},
                          {"TMPDIR", temporary_.path()}});
  EXPECT_EQ(Execute(daemon.Client({"stats"})).code, 0);
  EXPECT_TRUE(fs::is_empty(home.path()));
}

TEST_F(Succession, AnotherUsersDaemonOnOnesOwnSocketIsToldNothing) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root";
  const std::string run = daemon_.cache_folder() + "/run";
  ASSERT_TRUE(MakePrivateFolder(run).ok());
  fs::permissions(run, fs::perms::all);
  const SocketPath path = SocketPath::Open(Socket()).value();
  ASSERT_EQ(seteuid(kOtherUser), 0);
  const absl::StatusOr<UniqueFd> listener = path.Listen();
  ASSERT_EQ(seteuid(0), 0);
  ASSERT_TRUE(listener.ok()) << listener.status();

  const Finished finished = Execute(Compile(kSaxpy));
  EXPECT_NE(finished.code, 0);
  EXPECT_THAT(finished.err, HasSubstr(absl::StrCat("belongs to user ", kOtherUser)));
  for (UniqueFd call; (call = UniqueFd(accept(listener->get(), nullptr, nullptr))).valid();) {
    char byte = 0;
    EXPECT_EQ(read(call.get(), &byte, 1), 0);
  }
}

}  // namespace
}  // namespace cubind::test
