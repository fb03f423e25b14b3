#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "tests/cli/project.h"

namespace cubind::test {
namespace {

using Listing = Project;

TEST_F(Listing, GivesEachEntryWithItsUsesLatestFirst) {
  const int64_t start = absl::ToUnixSeconds(absl::Now());
  EXPECT_EQ(Entries(daemon_), Json::array());
  const Json plain = Ask(daemon_, kPlain);
  Ask(daemon_, kLinked);
  Ask(daemon_, kPlain);
  Ask(daemon_, kPlain);
  Entries(daemon_);
  Succeed(daemon_, {"export", "a.pack"});
  Succeed(daemon_, {"stop"});
  const Json entries = Entries(daemon_);
  ASSERT_EQ(entries.size(), 4U);
  const Json& first = entries[0];
  EXPECT_EQ(first, Json({{"key", plain["key"]},
                         {"tool", "nvrtc"},
                         {"name", "plain.cu"},
                         {"arch", "sm_90"},
                         {"size_bytes", first["size_bytes"]},
                         {"uses", 2},
                         {"last_used", first["last_used"]}}));
  EXPECT_GE(first["size_bytes"], plain["size_bytes"]);
  EXPECT_GE(first["last_used"], start);
  EXPECT_LE(first["last_used"], absl::ToUnixSeconds(absl::Now()));
  EXPECT_EQ(entries[1]["tool"], "nvjitlink");
  EXPECT_EQ(Entries(daemon_, {"--tool=NVRTC"}).size(), 3U);
}

TEST_F(Listing, ShowsAnEntryByAnyUniqueStartOfItsKey) {
  root_.Write("include/factor.h", "#warning \"mind \x1b[2J\"\n#define FACTOR 3\n");
  Words words = kScaled;
  words.emplace_back("-DTILE=16");
  const std::string key = Ask(daemon_, words).at("key");
  EXPECT_THAT(
      Succeed(daemon_, {"show", absl::AsciiStrToUpper(key.substr(0, 5))}).out,
      AllOf(HasSubstr(key), HasSubstr("scaled.cu"), HasSubstr("factor.h"), HasSubstr("TILE=16"),
            HasSubstr("libnvrtc"), HasSubstr("mind"), Not(HasSubstr("\x1b"))));
  EXPECT_EQ(Json::parse(Succeed(daemon_, {"show", "--json", key}).out).at("is_served"), true);
  for (const std::string& wrong :
       {std::string(key[0] == '0' ? "1" : "0"), key + "0", std::string("\xff"), std::string()}) {
    EXPECT_EQ(Cubind(daemon_, {"show", wrong}).code, 2) << wrong;
  }
}

TEST_F(Listing, RemovesAllThatAreNamedOrNone) {
  const Variables shared = {{"CUBIND_SHARED_CACHE", "file://" + root_ / "shared"}};
  std::map<char, std::string> keys;
  std::string ambiguous;
  for (int i = 0; ambiguous.empty(); ++i) {
    const std::string key =
        Ask(daemon_, {"compile", "plain.cu", "--arch=sm_90", absl::StrCat("-DN=", i)}).at("key");
    if (!keys.emplace(key[0], key).second) ambiguous = key.substr(0, 1);
  }
  const std::string key = Ask(daemon_, kScaled, shared).at("key");
  const size_t count = Entries(daemon_).size();
  const Finished refused = Cubind(daemon_, {"remove", key, ambiguous}, shared);
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("ambiguous"));
  EXPECT_EQ(OriginOf(daemon_, kScaled), "cache");

  Succeed(daemon_, {"export", "a.pack"});
  EXPECT_EQ(Succeed(daemon_, {"remove", key.substr(0, 12), key, keys.begin()->second}, shared).out,
            "Entries removed: 2\n");
  EXPECT_EQ(daemon_.stats().entries(), count - 2);
  EXPECT_THAT(Cubind(daemon_, {"remove", key}, {{"CUBIND_PACKS", "a.pack"}}).err,
              HasSubstr("only read"));
  EXPECT_EQ(OriginOf(daemon_, kScaled, shared), "compiled");
}

TEST_F(Listing, IsForAdministrators) {
  const TestDaemon server({"--listen", "tcp://127.0.0.1:0"});
  Succeed(daemon_, {"export", "a.pack"});
  for (const Words& words : {Words{"list"},
                             {"show", "0"},
                             {"remove", "0"},
                             {"export", "b.pack"},
                             {"import", "a.pack"}}) {
    EXPECT_THAT(Cubind(daemon_, words, {{"CUBIND_SERVER", server.network_address()}}).err,
                HasSubstr("administrators"))
        << words[0];
  }
}

using Explanation = Project;

TEST_F(Explanation, NamesTheClientAndOutlastsTheDaemon) {
  Ask(daemon_, kScaled);
  root_.Write("include/factor.h", "#define FACTOR 4\n");
  Process client(daemon_.Client({"compile", "scaled.cu", "--arch=sm_90", "-Iinclude", "-o", "out"},
                                root_.path()));
  ASSERT_EQ(client.Wait().code, 0);
  Succeed(daemon_, {"stop"});
  EXPECT_THAT(Succeed(daemon_, {"explain", "--limit=1"}).out,
              AllOf(HasSubstr("factor.h changed"),
                    HasSubstr(absl::StrCat(":", client.id(), " (cubind compile)"))));
}

TEST_F(Explanation, ComparesOnlyFormsOfOneProgram) {
  daemon_.Export();
  Connection client({});
  const auto explain = [&](const std::string& kernel, int value, const Words& options = {}) {
    Build(client, For(Text(absl::StrCat("__global__ void __launch_bounds__(32) ", kernel,
                                        "(int* x) { *x = ", value, "; }"),
                           options, "default_program")));
    return client.Explain({})->misses(0).reasons(0);
  };
  explain("fill", 1);
  EXPECT_THAT(explain("scale", 1, {"-DA=1"}), HasSubstr("only other programs"));
  EXPECT_EQ(explain("scale", 2, {"-DA=1"}), "default_program changed");
  for (int i = 0; i < 33; ++i) explain(absl::StrCat("other", i), 1);
  EXPECT_EQ(explain("fill", 1, {"-DB=1"}), "-DB added");
}

}  // namespace
}  // namespace cubind::test
