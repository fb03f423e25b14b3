#include "server/worker/sandbox.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr int kUnavailable = 77;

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
  const TempFolder folder;
  const std::string path = folder.Write("file", "text");
  const std::vector<std::function<bool()>> attempts = {
      [&] { return open(path.c_str(), O_RDONLY) >= 0; }, [&] { return unlink(path.c_str()) == 0; },
      [] { return socket(AF_UNIX, SOCK_STREAM, 0) >= 0; },
      [] { return execl("/bin/false", "false", nullptr) == 0; },
      [] { return kill(getppid(), 0) == 0; }};
  for (const auto& attempt : attempts) {
    const std::optional<bool> works = WorksInside(worker::EnterSeccomp, attempt);
    if (!works) GTEST_SKIP() << "this kernel has no seccomp";
    EXPECT_FALSE(*works) << &attempt - attempts.data();
    EXPECT_EQ(WorksInside([] { return true; }, attempt), true);
    folder.Write("file", "text");
  }
}

TEST(Sandbox, LandlockLeavesNoFile) {
  const TempFolder folder;
  const std::string path = folder.Write("file", "text");
  const std::optional<bool> works = WorksInside(worker::EnterLandlock, [&] {
    return open(path.c_str(), O_RDONLY) >= 0 || creat((folder / "new").c_str(), 0600) >= 0;
  });
  if (!works) GTEST_SKIP() << "this kernel has no Landlock";
  EXPECT_FALSE(*works);
}

TEST(Sandbox, TheDaemonsWorkersAreInIt) {
  const TestDaemon daemon;
  if (!Connection(daemon.settings()).Describe()->toolchains(0).seccomp()) {
    GTEST_SKIP() << "this kernel has no seccomp";
  }
  for (const pid_t worker : daemon.AwaitSpares(2)) {
    EXPECT_THAT(Contents(absl::StrCat("/proc/", worker, "/status")),
                AllOf(HasSubstr("NoNewPrivs:\t1"), HasSubstr("Seccomp:\t2")));
  }
  EXPECT_THAT(Contents(absl::StrCat("/proc/", daemon.id(), "/maps")),
              AllOf(Not(HasSubstr("libnvrtc")), Not(HasSubstr("libcuda.so"))));
}

}  // namespace
}  // namespace cubind::test
