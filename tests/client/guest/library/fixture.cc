#include "tests/client/guest/library/fixture.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/os/file.h"
#include "base/os/install_paths.h"
#include "tests/support/process.h"

namespace cubind {
namespace {

test::Finished RunCubind(test::Words words, const test::TempFolder& folder) {
  words.insert(words.begin(), FindInstalledFile("bin/cubind").value());
  return test::Execute({std::move(words), {{"CUBIND_CACHE_DIR", folder / "cache"}}});
}

}  // namespace

LibraryTest::LibraryTest() {
  std::filesystem::current_path(folder_.path());
  setenv("CUBIND_CACHE_DIR", (folder_ / "cache").c_str(), 1);
  setenv("CUBIND_IN_PROCESS", "never", 1);
  unsetenv("CUBIND_SERVER");
}

EitherWayTest::EitherWayTest() {
  if (GetParam()) setenv("CUBIND_IN_PROCESS", "always", 1);
}

INSTANTIATE_TEST_SUITE_P(Library, EitherWayTest, testing::Bool(),
                         [](const auto& way) { return way.param ? "InProcess" : "Daemon"; });

LibraryTest::~LibraryTest() {
  StopDaemon();
  std::filesystem::current_path(start_);
}

void LibraryTest::StopDaemon() const {
  const test::Finished stop = RunCubind({"stop"}, folder_);
  EXPECT_EQ(stop.code, 0) << stop;
}

int64_t LibraryTest::Counter(const std::string& name) const {
  const std::string stats = RunCubind({"stats", "--json"}, folder_).out;
  return std::stoll(stats.substr(stats.find(':', stats.find('"' + name + '"')) + 1));
}

testing::AssertionResult Throws(ErrorCode code, const std::string& text,
                                const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const bool fits =
        error.code() == code && std::string(error.what()).find(text) != std::string::npos;
    return testing::AssertionResult(fits)
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it threw nothing";
}

// GCC 12's AddressSanitizer does not take its allocator's locks around a fork, so a child can wait
// for one that another thread of its parent held.
static bool WaitsInsideSanitizer(pid_t child) {
  // The number of the call, its arguments, and last the address that it was made from.
  const std::string call = ReadFile(absl::StrCat("/proc/", child, "/syscall")).value_or("");
  void* address = nullptr;
  Dl_info library{};
  return call.starts_with(absl::StrCat(SYS_futex, " ")) &&
         (std::istringstream(call.substr(call.rfind(' '))) >> address) &&
         dladdr(address, &library) != 0 && std::strstr(library.dli_fname, "libasan") != nullptr;
}

bool HoldsInChild(const std::function<testing::AssertionResult()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // Ends a child that hangs.
    try {
      const testing::AssertionResult result = check();
      if (result) _exit(0);
      std::fprintf(stderr, "In the child, %s\n", result.message());
    } catch (const std::exception& error) {
      std::fprintf(stderr, "The child threw: %s\n", error.what());
    }
    _exit(1);
  }
  int status = -1;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (WaitsInsideSanitizer(child)) {
      std::fprintf(stderr, "Forking again, as the child waits for a lock of the sanitizer's\n");
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
      return HoldsInChild(check);
    }
    absl::SleepFor(absl::Milliseconds(5));
  }
  return status == 0;
}

}  // namespace cubind
