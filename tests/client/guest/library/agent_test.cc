// The process that holds gRPC for the library. This program has a build of the protocol of its own.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/os/file.h"
#include "tests/client/guest/library/fixture.h"
#include "tests/support/daemon.h"

namespace cubind {
namespace {

using testing::HasSubstr;

class AgentTest : public LibraryTest {
 protected:
  // Those that were started in this test's working directory.
  static std::vector<pid_t> Agents() {
    std::vector<pid_t> agents;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      std::error_code ignored;
      if (read_symlink(entry.path() / "exe", ignored).filename() == "cubind-agent" &&
          equivalent(entry.path() / "cwd", ".", ignored)) {
        agents.push_back(std::stoi(entry.path().filename()));
      }
    }
    return agents;
  }

  const Source source_{"k.cu", "__global__ void k(int* out) { *out = 7007; }"};
};

TEST_F(AgentTest, TheProgramCanHaveItsOwnBuildOfTheProtocol) {
  const test::TestDaemon server;
  EXPECT_THAT(PtxOf(Client({.server = server.address()}), source_), HasSubstr("7007"));
  EXPECT_EQ(server.stats().compiles(), 1);
}

TEST_F(AgentTest, ClientsShareOneWhichIsNoChildAndHoldsNoFileOfTheProgram) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_NONBLOCK), 0);
  const UniqueFd reader(ends[0]);
  for (int i = 0; i < 3; ++i) PtxOf({}, source_);
  EXPECT_EQ(Agents().size(), 1);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
  close(ends[1]);
  char byte = 0;
  EXPECT_EQ(read(reader.get(), &byte, 1), 0);
}

TEST_F(AgentTest, OneThatIsKilledIsReplacedAndSentTheBytesAgain) {
  const Client client;
  const Source large = Source("k.cu", "#include <large.h>\n__global__ void k(int* x) { *x = N; }")
                           .Header("large.h", std::string(1 << 20, '\n') + "#define N 7007");
  EXPECT_THAT(PtxOf(client, large), HasSubstr("7007"));
  ASSERT_EQ(Agents().size(), 1);
  kill(Agents().front(), SIGKILL);
  EXPECT_THAT(PtxOf(client, Source(large).Define("M")), HasSubstr("7007"));
}

TEST_F(AgentTest, LargeAndSmallResultsOfOneRequestKeepTheirPlaces) {
  const Source source("k.cu", "__device__ char table[__CUDA_ARCH__ == 800 ? 1 : 1 << 20] = {7};");
  const std::vector<std::string> targets = {"sm_75", "sm_80", "sm_90"};
  const auto served = Client().CompileForTargets(source, targets);
  const auto own = Client({.in_process = InProcess::kAlways}).CompileForTargets(source, targets);
  EXPECT_GT(served.at(2).data().size(), 1 << 20);
  for (size_t i = 0; i < targets.size(); ++i)
    EXPECT_TRUE(served.at(i).data() == own[i].data()) << i;
}

// GoogleTest runs a suite of this name first, before another test has made a request.
using AgentDeathTest = AgentTest;

TEST_F(AgentDeathTest, ItEndsWithAProgramThatIgnoresItsChildrenAndHasNoStreams) {
  EXPECT_TRUE(HoldsInChild([&] {
    std::signal(SIGCHLD, SIG_IGN);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) close(stream);
    PtxOf({}, source_);
    return testing::AssertionResult(Agents().size() == 1 && fcntl(STDOUT_FILENO, F_GETFD) < 0);
  }));
  EXPECT_TRUE(test::Eventually([] { return Agents().empty(); }));
}

}  // namespace
}  // namespace cubind
