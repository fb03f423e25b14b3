#include <filesystem>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/os/cache_folder.h"
#include "tests/cli/project.h"
#include "tests/support/mounts.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

const std::string kRelease = CUBIND_RELEASE_FILES;

class Packs : public Project {
 protected:
  // Returns what each of the three builds gave.
  Words BuildAll(const OwnDaemon& daemon, const std::string& origin, const Variables& more = {}) {
    Words code;
    for (const Words& words : {kPlain, kScaled, kLinked}) {
      EXPECT_EQ(OriginOf(daemon, words, more), origin) << words[1];
      code.push_back(Contents(root_ / "out"));
    }
    return code;
  }

  std::string Export(const OwnDaemon& daemon, Words flags = {}, const Variables& more = {}) {
    flags.insert(flags.begin(), {"export", "a.pack"});
    Succeed(daemon, flags, more);
    return Contents(root_ / "a.pack");
  }

  const Variables in_pack_ = {{"CUBIND_PACKS", "a.pack"}};
  const OwnDaemon other_;
};

TEST_F(Packs, ServeInPlaceForTheRunsThatNameThem) {
  const Words code = BuildAll(daemon_, "compiled");
  Export(daemon_);
  Succeed(other_, {"stats"});
  EXPECT_TRUE(BuildAll(other_, "pack", in_pack_) == code);
  EXPECT_EQ(other_.stats().entries(), 0U);
  EXPECT_EQ(other_.stats().pack_hits(), 3U);
  EXPECT_EQ(other_.stats().hits(), 3U);
  EXPECT_EQ(OriginOf(other_, kPlain), "compiled");

  root_.Write("include/factor.h", "#define FACTOR 4\n");
  EXPECT_EQ(OriginOf(other_, kScaled, in_pack_), "compiled");
  EXPECT_THAT(Succeed(other_, {"explain", "--limit=1"}, in_pack_).out,
              HasSubstr("factor.h changed"));
}

TEST_F(Packs, AFolderOfThemIsSeenAsItIsNow) {
  const Variables shelf = {{"CUBIND_PACKS", "::" + root_ / "é packs\r"}};
  root_.Write("é packs/README", "Not a pack, and longer than the header of one.");
  BuildAll(daemon_, "compiled");
  Succeed(daemon_, {"export", "é packs/links", "--tool=nvjitlink"});
  EXPECT_EQ(OriginOf(other_, kLinked, shelf), "pack");
  Succeed(daemon_, {"export", "é packs/compiles.pack", "--tool=nvrtc"});
  EXPECT_EQ(OriginOf(other_, kScaled, shelf), "pack");
  EXPECT_EQ(Succeed(other_, {"list"}, shelf).err, "");
  const TestDaemon server({"--packs", root_ / "é packs"});
  EXPECT_EQ(OriginOf(other_, kPlain, {{"CUBIND_SERVER", server.address()}}), "pack");
  fs::remove(root_ / "é packs/compiles.pack");
  EXPECT_EQ(OriginOf(other_, kPlain, shelf), "compiled");
}

TEST_F(Packs, TheSameEntriesGiveTheSameBytes) {
  BuildAll(daemon_, "compiled");
  const std::string first = Export(daemon_);
  const std::string with_sources = Export(daemon_, {"--with-sources"});
  for (const Words& words : {kLinked, kScaled, kPlain, kScaled}) Ask(other_, words);
  EXPECT_TRUE(Export(other_, {"--with-sources"}) == with_sources);
  EXPECT_TRUE(Export(other_) == first);
  const OwnDaemon third;
  EXPECT_TRUE(Export(third, {}, in_pack_) == first);
  Succeed(third, {"import", "a.pack"});
  EXPECT_TRUE(Succeed(third, {"export", "-"}).out == first);
}

TEST_F(Packs, TheirHitsCountTheTimesThatAreBesideThem) {
  const std::string key = Ask(daemon_, kPlain).at("key");
  const double seconds =
      Json::parse(Succeed(daemon_, {"show", key, "--json"}).out)["build_seconds"];
  ASSERT_GT(seconds, 0);
  Export(daemon_);
  Succeed(other_, {"export", "merged.pack"}, in_pack_);
  Ask(other_, kPlain, {{"CUBIND_PACKS", "merged.pack"}});
  EXPECT_DOUBLE_EQ(other_.stats().seconds_saved(), seconds);

  const std::string times = Contents(root_ / "a.pack.times");
  root_.Write("odd.pack", Contents(root_ / "a.pack"));
  root_.Write("odd.pack.times", times.substr(0, times.size() - 8) + std::string(8, '\xff'));
  EXPECT_EQ(OriginOf(other_, kPlain, {{"CUBIND_PACKS", "odd.pack"}}), "pack");
  EXPECT_DOUBLE_EQ(other_.stats().seconds_saved(), seconds);

  Succeed(other_, {"import", "merged.pack"});
  EXPECT_EQ(OriginOf(other_, kPlain), "cache");
  EXPECT_DOUBLE_EQ(other_.stats().seconds_saved(), 2 * seconds);
}

TEST_F(Packs, HoldSourcesOnlyWhenAskedAndThenWarm) {
  BuildAll(daemon_, "compiled");
  EXPECT_THAT(Export(daemon_), Not(HasSubstr("confidential")));
  EXPECT_THAT(Succeed(other_, {"warm", "--arch=sm_80"}, in_pack_).err, HasSubstr("--with-sources"));
  EXPECT_THAT(Export(daemon_, {"--with-sources"}),
              AllOf(HasSubstr("confidential header"), HasSubstr("confidential source"),
                    HasSubstr("confidential fragment")));
  EXPECT_EQ(Succeed(other_, {"warm", "--arch=sm_80"}, in_pack_).err, "");
  for (Words words : {kPlain, kScaled, kLinked}) {
    *std::ranges::find(words, "--arch=sm_90") = "--arch=sm_80";
    EXPECT_EQ(OriginOf(other_, words), "cache") << words[1];
  }
}

TEST_F(Packs, CanBeNarrowedByTargetToolAndUse) {
  BuildAll(daemon_, "compiled");
  Ask(daemon_, kPlainFor80);
  const auto names = [&](const Words& flags, const OwnDaemon& from, const Variables& more = {}) {
    Export(from, flags, more);
    std::multiset<std::string> found;
    for (const Json& entry : Entries(other_, {}, in_pack_))
      found.insert(entry.at("name").get<std::string>());
    return found;
  };
  const auto now = [] {
    return absl::FormatTime("--since=%Y-%m-%dT%H:%M:%E6S%Ez", absl::Now(),
                            absl::FixedTimeZone(3600));
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(names({"--arch=8.0"}, daemon_), ElementsAre("plain.cu"));
  EXPECT_THAT(names({"--tool=nvjitlink"}, daemon_),
              ElementsAre("f.cu", "main.cu", "main.cu + f.cu"));
  const std::string since = now();
  Ask(daemon_, kScaled);
  Succeed(daemon_, {"stop"});
  EXPECT_THAT(names({since}, daemon_), ElementsAre("scaled.cu"));
  EXPECT_EQ(names({"--since=1d"}, daemon_).size(), 6U);
  Ask(other_, kPlain, in_pack_);
  EXPECT_THAT(names({since}, other_, in_pack_), ElementsAre("plain.cu"));
  for (const char* wrong : {"--since=soon", "--tool=gcc", "--arch=gpu"}) {
    EXPECT_EQ(Cubind(daemon_, {"export", "b.pack", wrong}).code, 2) << wrong;
  }
  EXPECT_FALSE(fs::exists(root_ / "b.pack"));
}

TEST_F(Packs, ImportKeepsWhatTheCacheHad) {
  const Words code = BuildAll(daemon_, "compiled");
  Export(daemon_);
  const std::string header = Contents(root_ / "include/factor.h");
  root_.Write("include/more.h", "#define FACTOR 5\n");
  root_.Write("include/factor.h", "#include \"more.h\"\n");
  Ask(other_, kScaled);
  Ask(other_, kPlain);
  EXPECT_THAT(Succeed(other_, {"import", "a.pack"}).out, HasSubstr("5 (1 of them already there)"));
  EXPECT_EQ(OriginOf(other_, kScaled), "cache");
  root_.Write("include/factor.h", header);
  EXPECT_TRUE(BuildAll(other_, "cache") == code);
  const Finished tiny =
      Cubind(OwnDaemon(Variables{{"CUBIND_CACHE_SIZE", "8KiB"}}), {"import", "a.pack"});
  EXPECT_EQ(tiny.code, 2);
  EXPECT_THAT(tiny.err, HasSubstr("--cache-size"));
}

TEST_F(Packs, OnlyAnOwnDaemonReadsOneInPlaceAndOnlyTheClientsVeryFile) {
  root_.Write("plain.cu", "__device__ long data[4'000'000] = {1};");
  Ask(daemon_, kPlain);
  const std::string pack = Export(daemon_);
  const auto times_written = [&](pid_t daemon) {
    const std::string counts = Contents(absl::StrCat("/proc/", daemon, "/io"));
    return std::stoull(counts.substr(counts.find("wchar:") + 6)) / (pack.size() / 100 * 99);
  };
  Succeed(other_, {"import", "a.pack"});
  EXPECT_EQ(times_written(other_.id()), 1U);
  EXPECT_EQ(OriginOf(other_, kPlain), "cache");

  // As in a container, the path means another file to the daemon.
  v1::ImportRequest start;
  start.set_path(root_.Write("other.pack", "no pack"));
  const auto import = [&](const std::string& server, const std::string& real) {
    const FileStamp stamp = FileStamp::OfPath(real).value();
    start.set_device(stamp.device);
    start.set_inode(stamp.inode);
    const auto source = [&](uint64_t offset) { return pack.substr(offset, 1 << 20); };
    return Connection({.server = server}).Import(start, source).value().entries();
  };
  EXPECT_EQ(import("unix:" + PrivateSocketOf(other_.cache_folder()), root_ / "a.pack"), 1U);
  const TestDaemon server;
  EXPECT_EQ(import(server.address(), start.path()), 1U);
  EXPECT_EQ(times_written(server.id()), 2U);
}

TEST_F(Packs, ABadOneGivesMissesAndAMessage) {
  Ask(daemon_, kPlain);
  const std::string right = Contents(root_ / "out");
  const std::string whole = Export(daemon_);
  std::string flipped = whole;
  flipped.at(whole.find(right) + 100) ^= 1;
  std::string newer = whole;
  newer.replace(whole.find("format 1"), 8, "format 2");
  for (const auto& [bytes, message] : {std::pair(whole.substr(0, whole.size() / 2), "cut short"),
                                       {"", "cut short"},
                                       {flipped, "is damaged"},
                                       {newer, "newer format 2"},
                                       {kSaxpy, "not a cubind pack"}}) {
    root_.Write("a.pack", bytes);
    const Finished import = Cubind(other_, {"import", "a.pack"});
    EXPECT_EQ(import.code, 2);
    EXPECT_THAT(import.err, AllOf(HasSubstr("a.pack"), HasSubstr(message)));
    const Finished build =
        Succeed(other_, {"compile", "plain.cu", "--arch=sm_90", "--json", "-o", "out"}, in_pack_);
    EXPECT_THAT(build.out, HasSubstr("\"compiled\""));
    EXPECT_THAT(build.err, AllOf(HasSubstr("a.pack"), HasSubstr(message)));
    EXPECT_EQ(std::ranges::count(build.err, '\n'), 1) << build.err;
    EXPECT_TRUE(Contents(root_ / "out") == right);
    const Finished doctor = Cubind(other_, {"doctor"}, in_pack_);
    EXPECT_EQ(doctor.code, 3);
    EXPECT_THAT(doctor.out, HasSubstr(message));
    Succeed(other_, {"clear"});
  }
}

TEST_F(Packs, WithASecretOnlyThoseSignedWithItAreTaken) {
  const Variables secret = {
      {"CUBIND_SHARED_CACHE_SECRET_FILE", root_.Write("secret", "a secret of some length")},
      {"CUBIND_PACKS", "a.pack"}};
  Ask(daemon_, kPlain);
  Export(daemon_);
  EXPECT_THAT(Cubind(other_, {"import", "a.pack"}, secret).err,
              HasSubstr("--shared-cache-secret-file"));
  EXPECT_EQ(OriginOf(other_, kPlain, secret), "compiled");
  Export(daemon_, {}, secret);
  Succeed(other_, {"clear"});
  EXPECT_EQ(OriginOf(other_, kPlain, secret), "pack");
}

TEST_F(Packs, CarryDeposits) {
  DepositSpec spec{.make = [] {
    return Made{{{"k.cubin", Blob(std::string("code"))}, {"empty", Blob()}}};
  }};
  spec.request.set_tool("triton");
  spec.request.set_name("matmul");
  spec.request.add_terms("key");
  daemon_.Export();
  ASSERT_TRUE(Connection({}).FindOrMake(spec).ok());
  Ask(daemon_, kPlain);
  Export(daemon_, {"--tool=triton", "--arch=sm_90"});
  EXPECT_EQ(Entries(other_, {}, in_pack_).size(), 1U);
  const TestDaemon server({"--packs", root_ / "a.pack"});
  const Found found = Connection(server.settings()).FindOrMake(spec).value();
  EXPECT_EQ(found.origin, v1::ORIGIN_PACK);
  EXPECT_EQ(found.files.at("k.cubin").data(), "code");
}

class OldPacks : public Packs {
 protected:
  void SetUp() override {
    if (!absl::StrContains(Cubind(daemon_, {"doctor"}).out, "13.0.88")) {
      GTEST_SKIP() << "the toolkit is not CUDA 13.0.88";
    }
  }

  void ExpectEachRequestFrom(const OwnDaemon& daemon, const std::string& origin) {
    const std::string lines = Contents(kRelease + "/requests/commands.txt");
    for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      const Finished run =
          Execute(daemon.Client(absl::StrSplit(line, ' '), kRelease + "/requests"));
      EXPECT_THAT(run.out, HasSubstr("\"origin\": \"" + origin + "\"")) << line << run;
    }
  }
};

TEST_F(OldPacks, TheFirstReleasesResultsAreNeverServedButWarm) {
  fs::copy(kRelease + "/format-1", root_ / "old", fs::copy_options::recursive);
  const OwnDaemon old(Variables{{"CUBIND_CACHE_DIR", root_ / "old"}});
  const Finished plain = Succeed(old, {"export", "a.pack"});
  EXPECT_THAT(plain.out + plain.err, AllOf(HasSubstr("exported: 0"), HasSubstr("left out: 4")));
  Export(old, {"--with-sources"});
  ExpectEachRequestFrom(OwnDaemon(Variables{{"CUBIND_PACKS", root_ / "a.pack"}}), "compiled");
  Succeed(daemon_, {"import", "a.pack"});
  ExpectEachRequestFrom(daemon_, "compiled");
  Succeed(other_, {"import", "a.pack"});
  EXPECT_EQ(Succeed(other_, {"warm"}).err, "");
  ExpectEachRequestFrom(other_, "cache");
}

// format-1.pack was exported after requests/commands.txt, with CUDA 13.0.88.
TEST_F(OldPacks, OfFormatOneAreServedAndWrittenAlike) {
  const OwnDaemon reader(Variables{{"CUBIND_PACKS", kRelease + "/format-1.pack"}});
  ExpectEachRequestFrom(reader, "pack");
  EXPECT_TRUE(Export(reader) == Contents(kRelease + "/format-1.pack"));
}

// As in an image: made by root, and used by another user from a read-only mount at another path.
class Image : public Packs {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || !MakeMountsPrivate())
      GTEST_SKIP() << "it takes root to become another user";
    code_ = BuildAll(daemon_, "compiled");
    Export(daemon_);
    Succeed(daemon_, {"stop"});
    fs::create_directory(root_ / "cache");
    fs::copy(daemon_.cache_folder() + "/db", root_ / "cache/db", fs::copy_options::recursive);
    fs::permissions(scratch_.path(), fs::perms::all);
    installation_.emplace();
    image_.emplace(root_.path());
    ASSERT_EQ(Execute({{"chmod", "-R", "a+rX", root_.path()}}).code, 0);
  }

  void TearDown() override {
    if (!variables_.empty()) AsNobody({"stop"});
  }

  Finished AsNobody(Words words) {
    words.insert(words.begin(), {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                 installation_->program()});
    variables_.insert({{"HOME", scratch_.path()},
                       {"XDG_CACHE_HOME", ""},
                       {"TMPDIR", scratch_.path()},
                       {"CUBIND_TOOLCHAIN", installation_->toolkit.path()}});
    return Execute({words, variables_, image_->path()});
  }

  // Returns the last build's standard error.
  std::string ExpectAllFrom(const std::string& origin) {
    Finished run;
    auto code = code_.begin();
    for (Words words : {kPlain, kScaled, kLinked}) {
      words.insert(words.end(), {"--json", "-o", scratch_ / "out"});
      run = AsNobody(words);
      EXPECT_THAT(run.out, HasSubstr("\"" + origin + "\"")) << run;
      EXPECT_TRUE(Contents(scratch_ / "out") == *code++);
    }
    return run.err;
  }

  Words code_;
  TempFolder scratch_;
  std::optional<InstallationForOthers> installation_;
  std::optional<ReadOnlyMount> image_;
  Variables variables_;
};

TEST_F(Image, APackInItGivesHits) {
  variables_ = {{"CUBIND_PACKS", image_->path() + "/a.pack"}};
  EXPECT_EQ(ExpectAllFrom("pack"), "");
}

TEST_F(Image, ACacheFolderInItGivesHitsAndSaysWhereNewResultsGo) {
  variables_ = {{"CUBIND_CACHE_DIR", image_->path() + "/cache"}};
  const auto says_both =
      AllOf(HasSubstr(image_->path() + "/cache"), HasSubstr(scratch_ / "cubind-65534"));
  EXPECT_THAT(ExpectAllFrom("cache"), says_both);
  const Finished doctor = AsNobody({"doctor"});
  EXPECT_EQ(doctor.code, 0) << doctor;
  EXPECT_THAT(doctor.out, says_both);
  EXPECT_THAT(AsNobody({"list"}).out, HasSubstr("scaled.cu"));
}

TEST_F(Image, ACacheFolderThatIsClosedIsAProblem) {
  fs::permissions(root_ / "cache/db", fs::perms::owner_all);
  variables_ = {{"CUBIND_CACHE_DIR", image_->path() + "/cache"}};
  EXPECT_THAT(ExpectAllFrom("compiled"), HasSubstr("chmod -R a+rX"));
  EXPECT_EQ(AsNobody({"doctor"}).code, 3);
}

}  // namespace
}  // namespace cubind::test
