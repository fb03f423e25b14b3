#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/cuda/toolchain_layout.h"
#include "base/plain/environment.h"
#include "tests/support/daemon.h"

// The oracle is the same program, run without `cubind run`.
namespace cubind::test {

inline ToolchainLayout LayoutOf(const std::string& toolkit) {
  return FindToolchains(toolkit)->front();
}

inline std::string LibrariesOf(const ToolchainLayout& layout) {
  return layout.nvrtc + "," + layout.nvjitlink;
}

inline Words Scenario(const std::string& name,
                      Words libraries = {LibrariesOf(LayoutOf(Toolkit()))}) {
  libraries.insert(libraries.begin(), {CUBIND_CONFORMANCE, name});
  return libraries;
}

inline std::string Quoted(const Words& words) { return "'" + absl::StrJoin(words, "' '") + "'"; }

inline Words Join(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The agents whose environment names `cache_folder`.
inline std::vector<pid_t> AgentsOf(const std::string& cache_folder) {
  std::vector<pid_t> agents;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto read = [&](const char* file) { return ReadFile(entry.path() / file).value_or(""); };
    if (absl::StartsWith(read("comm"), "cubind-agent") &&
        absl::StrContains(read("environ"), cache_folder)) {
      agents.push_back(std::stoi(entry.path().filename()));
    }
  }
  return agents;
}

class DropIn : public testing::Test {
 protected:
  // NVRTC opens libnvrtc-builtins by name, and the loader knows no toolkit that is made of wheels.
  static void SetUpTestSuite() {
    const std::string earlier = Environment("LD_LIBRARY_PATH");
    const std::string folders =
        absl::StrCat(FolderOf(LayoutOf(Toolkit()).nvrtc), earlier.empty() ? "" : ":", earlier);
    setenv("LD_LIBRARY_PATH", folders.c_str(), 1);
  }

  Command Run(const Words& program, const Words& flags = {"--summary"}) const {
    return daemon_.Client(Join(Join({"run"}, flags), Join({"--"}, program)), folder_.path());
  }

  // On a busy machine, a daemon that is slow to start would be taken for one that hangs.
  void StartDaemon() const { ASSERT_EQ(Execute(daemon_.Client({"stats"})).code, 0); }

  // Expects `served` to print what `program` does by itself. Returns its standard error.
  std::string ExpectSame(const Words& program, const Command& served) const {
    Command plain{program, served.environment, served.folder};
    plain.environment.erase("VICTIM");
    const Finished expected = Execute(plain);
    EXPECT_EQ(expected.code, 0) << expected;
    EXPECT_NE(expected.out, "");
    StartDaemon();
    const Finished got = Execute(served);
    EXPECT_EQ(got.code, 0) << got;
    EXPECT_EQ(got.out, expected.out);
    return got.err;
  }
  std::string ExpectSame(const Words& program) const { return ExpectSame(program, Run(program)); }

  // Once as misses, and once as hits.
  void ExpectConformance(const std::string& scenario, const Words& libraries) const {
    const Words program = Scenario(scenario, libraries);
    EXPECT_THAT(ExpectSame(program), testing::Not(testing::HasSubstr(" 0 compiles")));
    EXPECT_THAT(ExpectSame(program),
                testing::ContainsRegex("[1-9][0-9] hits, 0 compiles, 0 links"));
  }

  TempFolder folder_;
  OwnDaemon daemon_;
};

}  // namespace cubind::test
