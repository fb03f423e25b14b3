#include "server/worker/sandbox.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr int kUnavailable = 77;

// The kernel is asked, so that a sandbox that fails to close is no reason to skip.
bool HasSeccomp() { return prctl(PR_GET_SECCOMP) >= 0; }

bool HasLandlock() {
  constexpr int kCreateRuleset = 444;
  constexpr int kAskForVersion = 1;
  return syscall(kCreateRuleset, nullptr, 0, kAskForVersion) > 0;
}

// Enters a part of the sandbox in a child, and returns whether `attempt` worked there.
std::optional<bool> WorksInside(bool (*enter)(), const std::function<bool()>& attempt) {
  const pid_t child = fork();
  if (child == 0) _exit(!enter() ? kUnavailable : attempt() ? 1 : 0);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kUnavailable) return std::nullopt;
  return status != 0;
}

TEST(Sandbox, SeccompLeavesNoFileSocketOrProgram) {
  if (!HasSeccomp()) GTEST_SKIP() << "this kernel has no seccomp";
  const TempFolder folder;
  const std::string path = folder.Write("file", "text");
  const std::vector<std::function<bool()>> attempts = {
      [&] { return open(path.c_str(), O_RDONLY) >= 0; }, [&] { return unlink(path.c_str()) == 0; },
      [] { return socket(AF_UNIX, SOCK_STREAM, 0) >= 0; },
      [] { return execl("/bin/false", "false", nullptr) == 0; },
      [] { return kill(getppid(), 0) == 0; }};
  for (const auto& attempt : attempts) {
    EXPECT_EQ(WorksInside(worker::EnterSeccomp, attempt), false) << &attempt - attempts.data();
    EXPECT_EQ(WorksInside([] { return true; }, attempt), true);
    folder.Write("file", "text");
  }
}

TEST(Sandbox, LandlockLeavesNoFile) {
  if (!HasLandlock()) GTEST_SKIP() << "this kernel has no Landlock";
  const TempFolder folder;
  const std::string path = folder.Write("file", "text");
  const std::optional<bool> works = WorksInside(worker::EnterLandlock, [&] {
    return open(path.c_str(), O_RDONLY) >= 0 || creat((folder / "new").c_str(), 0600) >= 0;
  });
  EXPECT_EQ(works, false);
}

TEST(Sandbox, TheDaemonsWorkersAreInIt) {
  if (!HasSeccomp()) GTEST_SKIP() << "this kernel has no seccomp";
  const TestDaemon daemon;
  EXPECT_TRUE(Connection(daemon.settings()).Describe()->toolchains(0).seccomp());
  for (const pid_t worker : daemon.AwaitSpares(2)) {
    EXPECT_THAT(Contents(absl::StrCat("/proc/", worker, "/status")),
                AllOf(HasSubstr("NoNewPrivs:\t1"), HasSubstr("Seccomp:\t2")));
  }
  EXPECT_THAT(Contents(absl::StrCat("/proc/", daemon.id(), "/maps")),
              AllOf(Not(HasSubstr("libnvrtc")), Not(HasSubstr("libcuda.so"))));
}

}  // namespace
}  // namespace cubind::test
