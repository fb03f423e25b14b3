#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "tests/support/builds.h"

namespace cubind::test {

// A folder of sources, and `cubind` commands that are run in it.
class Project : public ::testing::Test {
 protected:
  using Json = nlohmann::json;

  Project() {
    root_.Write("plain.cu", kSaxpy);
    root_.Write("include/factor.h", "#define FACTOR 3 // confidential header\n");
    root_.Write("scaled.cu", "#include \"factor.h\" // confidential source\n" + Storing("FACTOR"));
    root_.Write("main.cu", "extern __device__ int f();\n" + Storing("f()"));
    root_.Write("f.cu", "__device__ int f() { return 7; } // confidential fragment\n");
  }

  Finished Cubind(const OwnDaemon& daemon, const Words& words, const Variables& more = {}) const {
    Command command = daemon.Client(words, root_.path());
    for (const auto& [name, value] : more) command.environment[name] = value;
    return Execute(command);
  }

  Finished Succeed(const OwnDaemon& daemon, const Words& words, const Variables& more = {}) const {
    Finished finished = Cubind(daemon, words, more);
    EXPECT_EQ(finished.code, 0) << words[0] << finished;
    return finished;
  }

  // The first result of a build.
  Json Ask(const OwnDaemon& daemon, Words words, const Variables& more = {}) const {
    words.insert(words.end(), {"--json", "-o", "out"});
    return Json::parse(Succeed(daemon, words, more).out).at("results").at(0);
  }

  std::string OriginOf(const OwnDaemon& daemon, const Words& words,
                       const Variables& more = {}) const {
    return Ask(daemon, words, more).at("origin");
  }

  Json Entries(const OwnDaemon& daemon, Words flags = {}, const Variables& more = {}) const {
    flags.insert(flags.begin(), {"list", "--json"});
    return Json::parse(Succeed(daemon, flags, more).out).at("entries");
  }

  inline static const Words kPlain = {"compile", "plain.cu", "--arch=sm_90"};
  inline static const Words kPlainFor80 = {"compile", "plain.cu", "--arch=sm_80"};
  inline static const Words kScaled = {"compile", "scaled.cu", "--arch=sm_90", "-Iinclude"};
  inline static const Words kLinked = {"link", "main.cu", "f.cu", "--arch=sm_90"};

  TempFolder root_;
  OwnDaemon daemon_;
};

}  // namespace cubind::test
