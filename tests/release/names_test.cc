// Results that were compiled under virtual names. names.pack has those of names/commands.txt, with
// their sources, from CUDA 13.0.88. A command's first word is where its result comes from now.

#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

const std::string kNamesFolder = CUBIND_RELEASE_FILES "/names";
// A link of a source makes two.
constexpr size_t kEntries = 13;
constexpr size_t kRightEntries = 4;

void ExpectOnlyTheRightOnesServed(const TestDaemon& daemon, const std::string& tier) {
  if (Connection(daemon.settings()).Describe()->toolchains(0).nvrtc_release() != "13.0.88") {
    GTEST_SKIP() << "the toolkit is not CUDA 13.0.88";
  }
  const auto stored = nlohmann::json::parse(Execute(daemon.Client({"list", "--json"})).out);
  ASSERT_EQ(stored.at("entries").size(), kEntries);

  const std::string lines = Contents(kNamesFolder + "/commands.txt");
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    Words words = absl::StrSplit(line, ' ');
    for (std::string& word : words) absl::StrReplaceAll({{"HERE", kNamesFolder}}, &word);
    const std::string origin = words[0] == "pack" ? tier : words[0];
    words.erase(words.begin());
    words.insert(words.begin() + 1, {"-o", "/dev/null", "--json"});
    const Finished run = Execute(daemon.Client(words, kNamesFolder));
    EXPECT_THAT(run.out, HasSubstr("\"origin\": \"" + origin + "\"")) << line << run;
  }

  size_t served = 0;
  for (const nlohmann::json& entry : stored.at("entries")) {
    const Finished shown = Execute(daemon.Client({"show", entry.at("key")}));
    EXPECT_EQ(shown.code, 0) << shown;
    if (!absl::StrContains(shown.out, "not served")) ++served;
  }
  EXPECT_EQ(served, kRightEntries);
}

TEST(VirtualNames, APackServesOnlyWhatTheyDidNotReach) {
  ExpectOnlyTheRightOnesServed(TestDaemon({"--packs", kNamesFolder + ".pack"}), "pack");
}

TEST(VirtualNames, ACacheServesOnlyWhatTheyDidNotReach) {
  const TestDaemon daemon;
  ASSERT_EQ(Execute(daemon.Client({"import", kNamesFolder + ".pack"})).code, 0);
  ExpectOnlyTheRightOnesServed(daemon, "cache");
}

}  // namespace
}  // namespace cubind::test
