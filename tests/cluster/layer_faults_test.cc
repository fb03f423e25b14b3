// Cache folders, packs and shared folders that hang, refuse, or cannot be trusted.

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "tests/cli/project.h"
#include "tests/support/mounts.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

class LayerFaults : public Project {
 protected:
  // Expects a result from `origin`, and one line that has `text`.
  void ExpectLine(const OwnDaemon& daemon, Words words, const Variables& more,
                  const std::string& origin, const std::string& text) const {
    words.insert(words.end(), {"--json", "-o", "out"});
    const Finished run = Succeed(daemon, words, more);
    EXPECT_THAT(run.out, HasSubstr('"' + origin + '"')) << run;
    EXPECT_THAT(run.err, HasSubstr(text));
    EXPECT_EQ(std::ranges::count(run.err, '\n'), 1) << run.err;
  }

  void Chmod(const std::string& mode, const std::string& path) const {
    ASSERT_EQ(Execute({{"chmod", "-R", mode, path}, {}, root_.path()}).code, 0);
  }

  const Variables team_ = {{"CUBIND_SHARED_CACHE", "team"}};
  const Variables pack_ = {{"CUBIND_PACKS", "a.pack"}};
  // A sanitizer's search for leaks would wait for the thread that hangs, in order to stop it.
  const Variables no_leak_check_ = {{"LSAN_OPTIONS", "detect_leaks=0"}};
  const TempFolder behind_;
  const TempFolder disk_;
};

TEST_F(LayerFaults, AFolderMayBeNamedByItsPath) {
  EXPECT_EQ(OriginOf(daemon_, kPlain, team_), "compiled");
  EXPECT_EQ(OriginOf(OwnDaemon(), kPlain, {{"CUBIND_SHARED_CACHE", root_ / "team/\r"}}),
            "shared_cache");
}

TEST_F(LayerFaults, ASettingThatCannotBeUsedGetsALineAndTheRestGoesOn) {
  Ask(daemon_, kPlain);
  Succeed(daemon_, {"export", "a.pack"});
  const OwnDaemon other;
  for (const char* wrong : {"htp://cache", "file://relative", "~/team"}) {
    ExpectLine(other, kPlain, {{"CUBIND_SHARED_CACHE", wrong}, {"CUBIND_PACKS", "a.pack"}}, "pack",
               "CUBIND_SHARED_CACHE");
  }
  const Variables no_secret = {{"CUBIND_SHARED_CACHE_SECRET_FILE", "none"},
                               {"CUBIND_PACKS", "a.pack"}};
  ExpectLine(other, kPlain, no_secret, "compiled", "secret-file");
  ExpectLine(other, kPlain, no_secret, "cache", "secret-file");
  EXPECT_EQ(Cubind(other, {"export", "b.pack"}, no_secret).code, 2);
  ExpectLine(other, kScaled, {{"CUBIND_SHARED_CACHE", "plain.cu/team"}}, "compiled",
             "shared cache");
  EXPECT_THAT(Cubind(other, {"doctor"}, {{"CUBIND_SHARED_CACHE", "plain.cu/team"}}).out,
              AllOf(HasSubstr("Not a directory"), Not(HasSubstr("Bad file"))));
}

TEST_F(LayerFaults, UnsignedCodeComesFromNoFileThatAllMayWrite) {
  Ask(daemon_, kPlain, team_);
  Succeed(daemon_, {"export", "a.pack"});
  Succeed(daemon_, {"stop"});
  const Variables baked = {{"CUBIND_PACKS", daemon_.cache_folder()}};
  Chmod("a+rwX", root_.path());
  Chmod("a+rwX", daemon_.cache_folder());
  for (const Variables& more : {team_, pack_, baked}) {
    ExpectLine(OwnDaemon(), kPlain, more, "compiled", "chmod -R o-w");
  }
  EXPECT_THAT(Cubind(OwnDaemon(), {"import", "a.pack"}).err, HasSubstr("chmod -R o-w"));
  const Variables temporary = {{"TMPDIR", disk_.path()}};
  ExpectLine(daemon_, kPlain, temporary, "compiled", "chmod -R o-w");
  Succeed(daemon_, {"stop"}, temporary);

  for (const std::string& path : Words{"team", "a.pack", daemon_.cache_folder()})
    Chmod("o-w", path);
  EXPECT_EQ(OriginOf(OwnDaemon(), kPlain, team_), "shared_cache");
  EXPECT_EQ(OriginOf(OwnDaemon(), kPlain, pack_), "pack");
  EXPECT_EQ(OriginOf(daemon_, kPlain), "cache");
}

TEST_F(LayerFaults, SignedCodeMayComeFromAnywhere) {
  const Variables secret = {
      {"CUBIND_SHARED_CACHE", "team"},
      {"CUBIND_SHARED_CACHE_SECRET_FILE", disk_.Write("secret", "a secret of some length")}};
  Ask(daemon_, kPlain, secret);
  Chmod("a+rwX", "team");
  EXPECT_EQ(OriginOf(OwnDaemon(), kPlain, secret), "shared_cache");
}

TEST_F(LayerFaults, ACacheFolderOnTheNetworkIsPrivate) {
  const FuseMount mount(behind_.path());
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  chmod(behind_.path().c_str(), 0777);
  const auto host = [&](const char* name) {
    return OwnDaemon({{"CUBIND_CACHE_DIR", mount.path()}, {"TMPDIR", disk_ / name}});
  };
  EXPECT_EQ(OriginOf(host("1"), kPlain), "compiled");
  EXPECT_EQ(OriginOf(host("2"), kPlain), "shared_cache");
  EXPECT_EQ(Execute({{"find", behind_.path(), "-mindepth", "1", "-perm", "/077"}}).out, "");
}

TEST_F(LayerFaults, AFolderThatNeitherRenamesNorRemovesSharesAndHasNoLeases) {
  const FuseMount mount(behind_.path(), "rename-deny,delete-deny");
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  const Variables shared = {{"CUBIND_SHARED_CACHE", mount.path()}};
  const OwnDaemon other;
  for (const Words& words : {kPlain, kScaled, kLinked}) {
    EXPECT_EQ(OriginOf(daemon_, words, shared), "compiled");
    EXPECT_EQ(OriginOf(other, words, shared), "shared_cache");
  }
  root_.Write("include/more.h", "#define FACTOR 5\n");
  root_.Write("include/factor.h", "#include \"more.h\"\n");
  EXPECT_EQ(OriginOf(other, kScaled, shared), "compiled");
  EXPECT_EQ(OriginOf(daemon_, kScaled, shared), "shared_cache");
  EXPECT_EQ(Cubind(other, {"doctor"}, shared).code, 0);
  const std::string others =
      Execute({{"find", behind_.path(), "-type", "f", "-name", "[!ebl]*"}}).out;
  EXPECT_EQ(std::ranges::count(others, '\n'), 1) << others;
}

TEST_F(LayerFaults, ACacheFolderThatHangsIsLeftOut) {
  FuseMount mount(behind_.path());
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  const OwnDaemon own({{"CUBIND_CACHE_DIR", mount.path() + "/cache"},
                       {"TMPDIR", disk_.path()},
                       *no_leak_check_.begin()});
  Ask(own, kPlain);
  mount.Hang();
  ExpectLine(own, kPlain, {}, "cache", "does not answer");
  EXPECT_EQ(OriginOf(own, kScaled), "compiled");
  mount.Resume();
}

TEST_F(LayerFaults, APackThatHangsIsLeftOutUntilItAnswers) {
  FuseMount mount(behind_.path(), "attr_timeout=0,entry_timeout=0");
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  Ask(daemon_, kPlain);
  Succeed(daemon_, {"export", behind_ / "a.pack"});
  const OwnDaemon own(no_leak_check_);
  const Variables pack = {{"CUBIND_PACKS", mount.path() + "/a.pack"}};
  ASSERT_EQ(Entries(own, {}, pack).size(), 1U);
  mount.Hang();
  ExpectLine(own, kScaled, pack, "compiled", "does not answer");
  mount.Resume();
  EXPECT_TRUE(Eventually([&] { return Cubind(own, {"doctor"}, pack).code == 0; }));
  EXPECT_EQ(OriginOf(own, kPlain, pack), "pack");
}

TEST_F(LayerFaults, ExportKeepsAPackThatItWasToMergeAndCouldNotRead) {
  Ask(daemon_, kPlain);
  const std::string code = Contents(root_ / "out");
  Succeed(daemon_, {"export", "a.pack"}, pack_);
  Succeed(daemon_, {"clear"});
  const std::string whole = Contents(root_ / "a.pack");
  std::string newer = whole;
  newer[whole.find("format 1") + 7] = '9';
  std::string flipped = whole;
  flipped.at(whole.find(code) + 100) ^= 1;
  for (const std::string& bytes : {newer, flipped, whole.substr(0, 100)}) {
    for (const char* packs : {"a.pack", "."}) {
      root_.Write("a.pack", bytes);
      const Finished run = Cubind(daemon_, {"export", "./a.pack"}, {{"CUBIND_PACKS", packs}});
      EXPECT_EQ(run.code, 2) << run;
      EXPECT_TRUE(Contents(root_ / "a.pack") == bytes);
    }
  }
  root_.Write("a.pack", whole);
  Variables secret = pack_;
  secret["CUBIND_SHARED_CACHE_SECRET_FILE"] = disk_.Write("secret", "a secret of some length");
  EXPECT_EQ(Cubind(daemon_, {"export", "a.pack"}, secret).code, 2);
  Succeed(daemon_, {"export", "a.pack"}, pack_);
  EXPECT_TRUE(Contents(root_ / "a.pack") == whole);
}

TEST_F(LayerFaults, ExportKeepsAFilesModeAndWarnsOfNoEntries) {
  for (const int mode : {0600, 0664}) {
    chmod(root_.Write("a.pack", "").c_str(), mode);
    EXPECT_THAT(Succeed(daemon_, {"export", "a.pack"}).err, HasSubstr("no entries"));
    EXPECT_EQ(static_cast<int>(fs::status(root_ / "a.pack").permissions()), mode);
  }
}

}  // namespace
}  // namespace cubind::test
