#include <sys/stat.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <future>
#include <numeric>
#include <random>

#include "absl/strings/match.h"
#include "tests/support/builds.h"
#include "tests/support/mounts.h"

namespace cubind::test {
namespace {

constexpr int kHosts = 8;
constexpr int kKernels = 50;

SourceSpec Kernel(int number) { return Text(Storing(absl::StrCat(number))); }

v1::Origin OriginAt(const TestDaemon& daemon, const SourceSpec& source) {
  Connection client(daemon.settings());
  const v1::Result result = Build(client, For(source));
  EXPECT_TRUE(result.succeeded()) << result.log();
  return result.origin();
}

Words Sharing(const std::string& folder, Words more = {}) {
  more.insert(more.end(), {"--shared-cache", "file://" + folder, "--workers", "1"});
  return more;
}

// Each has a FUSE mount of its own of one folder, where that can be had.
class Fleet : public ::testing::Test {
 protected:
  Fleet() {
    for (int i = 0; i < kHosts; ++i) {
      const FuseMount& mount = mounts_.emplace_back(folder_.path());
      hosts_.emplace_back(Sharing(mount.is_mounted() ? mount.path() : folder_.path()));
    }
  }

  // Half of the hosts ask in one order, and the others each in its own. One that is killed gives
  // what it had until then.
  std::future<std::map<int, std::string>> AskForAll(int host) {
    return std::async(std::launch::async, [host, settings = hosts_[host].settings()] {
      std::vector<int> order(kKernels);
      std::iota(order.begin(), order.end(), 0);
      if (host % 2 == 1) std::ranges::shuffle(order, std::mt19937(host));
      Connection client(settings);
      std::map<int, std::string> code;
      for (const int number : order) {
        const auto results = client.Build(For(Kernel(number)));
        if (!results.ok()) break;
        code[number] = results->at(0).output().data();
      }
      return code;
    });
  }

  std::vector<std::future<std::map<int, std::string>>> AskEverywhere() {
    std::vector<std::future<std::map<int, std::string>>> answers;
    answers.reserve(kHosts);
    for (int host = 0; host < kHosts; ++host) answers.push_back(AskForAll(host));
    return answers;
  }

  static std::map<int, std::string> RightCode() {
    std::map<int, std::string> code;
    for (int number = 0; number < kKernels; ++number) code[number] = Directly(Kernel(number)).cubin;
    return code;
  }

  TempFolder folder_;
  std::deque<FuseMount> mounts_;
  std::deque<TestDaemon> hosts_;
};

TEST_F(Fleet, ThatStartsTogetherCompilesEachKernelOnce) {
  const std::map<int, std::string> right = RightCode();
  for (auto& answer : AskEverywhere()) EXPECT_TRUE(answer.get() == right);
  uint64_t compiles = 0;
  for (const TestDaemon& host : hosts_) compiles += host.stats().compiles();
  EXPECT_EQ(compiles, kKernels);
}

TEST_F(Fleet, FinishesRightlyWhileHostsAreKilled) {
  constexpr int kVictims = 3;
  const std::map<int, std::string> right = RightCode();
  auto answers = AskEverywhere();
  for (int host = 0; host < kVictims; ++host) {
    // In the middle of a job, unless the others have done them all.
    Eventually([&] {
      return hosts_[host].stats().running_jobs() > 0 ||
             answers[host].wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    hosts_[host].Kill();
  }
  uint64_t compiles = 0;
  for (int host = kVictims; host < kHosts; ++host) {
    EXPECT_TRUE(answers[host].get() == right) << host;
    compiles += hosts_[host].stats().compiles();
  }
  EXPECT_LE(compiles, kKernels);
  for (int host = 0; host < kVictims; ++host) {
    for (const auto& [number, code] : answers[host].get()) EXPECT_TRUE(code == right.at(number));
    hosts_[host].Start();
    EXPECT_TRUE(AskForAll(host).get() == right);
    EXPECT_EQ(hosts_[host].stats().compiles(), 0U);
  }
}

TEST(SharedFolder, AHostThatDiesInAJobCostsAWaitAndACompile) {
  const TempFolder folder;
  TestDaemon doomed(Sharing(folder.path()));
  const TestDaemon heir(Sharing(folder.path()));
  const pid_t worker = doomed.AwaitSpares(1).at(0);
  Suspend(worker);
  [[maybe_unused]] const auto lost =
      std::async([&] { return Connection(doomed.settings()).Build(For(Kernel(0))); });
  ASSERT_TRUE(Eventually([&] {
    return std::ranges::any_of(
        std::filesystem::recursive_directory_iterator(folder.path()),
        [](const auto& file) { return file.path().filename().string()[0] == 'j'; });
  }));
  doomed.Kill();
  kill(worker, SIGKILL);
  EXPECT_EQ(OriginAt(heir, Kernel(0)), v1::ORIGIN_COMPILED);
  EXPECT_EQ(OriginAt(TestDaemon(Sharing(folder.path())), Kernel(0)), v1::ORIGIN_SHARED_CACHE);
}

TEST(SharedFolder, AHungMountFailsNothingAndIsUsedAgainOnceItAnswers) {
  const TempFolder folder;
  FuseMount mount(folder.path());
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  // A sanitizer's search for leaks would wait for the thread that hangs, in order to stop it.
  TestDaemon daemon(Sharing(mount.path()), {{"LSAN_OPTIONS", "detect_leaks=0"}});
  const TestDaemon other(Sharing(folder.path()));
  EXPECT_EQ(OriginAt(daemon, Kernel(0)), v1::ORIGIN_COMPILED);
  EXPECT_EQ(OriginAt(other, Kernel(9)), v1::ORIGIN_COMPILED);
  mount.Hang();
  for (int number = 1; number < 4; ++number)
    EXPECT_EQ(OriginAt(daemon, Kernel(number)), v1::ORIGIN_COMPILED);
  EXPECT_EQ(OriginAt(daemon, Kernel(0)), v1::ORIGIN_CACHE);
  EXPECT_THAT(Execute(daemon.Client({"doctor"})).out, HasSubstr(mount.path() + " does not answer"));
  mount.Resume();
  EXPECT_TRUE(Eventually([&] { return Execute(daemon.Client({"doctor"})).code == 0; }));
  EXPECT_EQ(OriginAt(daemon, Kernel(9)), v1::ORIGIN_SHARED_CACHE);

  mount.Hang();
  EXPECT_EQ(OriginAt(daemon, Kernel(4)), v1::ORIGIN_COMPILED);
  EXPECT_EQ(daemon.Stop().code, 0);
}

TEST(SharedFolder, ThatIsFullOrReadOnlyStillServesWhatItHas) {
  const TempFolder folder;
  const char* path = folder.path().c_str();
  if (!MakeMountsPrivate() || mount("none", path, "tmpfs", 0, "size=1m") != 0) {
    GTEST_SKIP() << "this user may mount no tmpfs";
  }
  EXPECT_EQ(OriginAt(TestDaemon(Sharing(path)), Kernel(0)), v1::ORIGIN_COMPILED);
  Execute({{"dd", "if=/dev/zero", "of=" + folder / "filler"}});
  for (const bool is_read_only : {false, true}) {
    if (is_read_only) {
      ASSERT_EQ(mount(nullptr, path, nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
    }
    const TestDaemon daemon(Sharing(path));
    EXPECT_EQ(OriginAt(daemon, Kernel(0)), v1::ORIGIN_SHARED_CACHE);
    EXPECT_EQ(OriginAt(daemon, Kernel(1)), v1::ORIGIN_COMPILED);
    EXPECT_THAT(Execute(daemon.Client({"doctor"})).out,
                HasSubstr(is_read_only ? "(read-only)" : "No space left"));
  }
  umount2(path, MNT_DETACH);
}

TEST(SharedFolder, ServesNothingThatIsDamagedOrSignedWithAnotherSecret) {
  const TempFolder folder;
  const auto host = [&](const std::string& secret) {
    return TestDaemon(
        Sharing(folder / "shared", {"--shared-cache-secret-file", folder.Write("secret", secret)}));
  };
  EXPECT_EQ(OriginAt(host("one"), Kernel(0)), v1::ORIGIN_COMPILED);
  EXPECT_EQ(OriginAt(host("one"), Kernel(0)), v1::ORIGIN_SHARED_CACHE);
  EXPECT_EQ(OriginAt(host("two"), Kernel(0)), v1::ORIGIN_COMPILED);
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder / "shared")) {
    if (file.is_regular_file() && file.path().filename().string()[0] == 'b') {
      std::filesystem::resize_file(file.path(), file.file_size() / 2);
    }
  }
  EXPECT_EQ(OriginAt(host("two"), Kernel(0)), v1::ORIGIN_COMPILED);
  EXPECT_EQ(OriginAt(host("two"), Kernel(0)), v1::ORIGIN_SHARED_CACHE);
}

Finished Compile(const OwnDaemon& daemon, int number, const Variables& more = {}) {
  const TempFolder folder;
  folder.Write("k.cu", Storing(absl::StrCat(number)));
  Command command =
      daemon.Client({"compile", "k.cu", "--arch=sm_90", "--json", "-o", "out"}, folder.path());
  for (const auto& [name, value] : more) command.environment[name] = value;
  return Execute(command);
}

TEST(SharedFolder, EachRunOfAnOwnDaemonHasItsOwnSetting) {
  const TempFolder folder;
  const Variables first = {{"CUBIND_SHARED_CACHE", "file://" + folder / "a%20é"}};
  const Variables second = {{"CUBIND_SHARED_CACHE", "file://" + folder / "b"}};
  const OwnDaemon one;
  const OwnDaemon other;
  Compile(one, 1, first);
  const pid_t daemon = one.id();
  Compile(one, 2, second);
  Compile(one, 3);
  EXPECT_TRUE(std::filesystem::exists(folder / "a é/shared-1"));
  EXPECT_EQ(one.id(), daemon);
  for (const int number : {2, 3})
    EXPECT_THAT(Compile(other, number, first).out, HasSubstr("\"compiled\""));
  EXPECT_THAT(Compile(other, 1, first).out, HasSubstr("\"shared_cache\""));
  EXPECT_THAT(Compile(OwnDaemon(), 2, second).out, HasSubstr("\"shared_cache\""));

  const Finished wrong = Compile(one, 1, {{"CUBIND_SHARED_CACHE", "file://relative"}});
  EXPECT_THAT(wrong.out, HasSubstr("\"cache\""));
  EXPECT_THAT(wrong.err, HasSubstr("file:///ABSOLUTE/PATH"));
}

TEST(SharedFolder, AHomeOnTheNetworkBecomesOneByItself) {
  const TempFolder home;
  const TempFolder disks;
  const FuseMount mount(home.path());
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  const auto node = [&](const std::string& name) {
    return OwnDaemon({{"CUBIND_CACHE_DIR", ""},
                      {"XDG_CACHE_HOME", ""},
                      {"HOME", mount.path()},
                      {"TMPDIR", disks / name}});
  };
  const OwnDaemon first = node("1");
  const Finished miss = Compile(first, 0);
  EXPECT_THAT(miss.out, HasSubstr("\"compiled\""));
  EXPECT_EQ(miss.err, "");
  EXPECT_THAT(Compile(node("2"), 0).out, HasSubstr("\"shared_cache\""));
  EXPECT_THAT(Execute(node("3").Client({"list"})).out, HasSubstr("k.cu"));
  EXPECT_THAT(Execute(first.Client({"doctor"})).out,
              AllOf(HasSubstr("network file system"), HasSubstr(disks / "1")));
  EXPECT_FALSE(std::filesystem::exists(home / ".cache/cubind/db"));
  EXPECT_EQ(Execute(first.Client({"clear"})).code, 0);
  EXPECT_THAT(Compile(first, 0).out, HasSubstr("\"compiled\""));
}

TEST(SharedFolder, ACacheFolderThatIsNamedOnTheNetworkHoldsNoDatabaseUnlessItIsUnshared) {
  const TempFolder folder;
  const TempFolder disks;
  const FuseMount mount(folder.path());
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  const std::string cache = mount.path() + "/cache";
  const OwnDaemon own({{"CUBIND_CACHE_DIR", cache}, {"TMPDIR", disks / "1"}});
  EXPECT_THAT(Compile(own, 0).err, HasSubstr(cache + " is on a network file system"));
  TestDaemon server({"--cache-dir", cache}, {{"TMPDIR", disks / "2"}});
  EXPECT_THAT(server.process().err(), HasSubstr(cache + " is on a network file system"));
  const Variables beside_server = {{"TMPDIR", disks / "2"}};
  EXPECT_THAT(Compile(own, 0, beside_server).out, HasSubstr("\"shared_cache\""));
  EXPECT_FALSE(std::filesystem::exists(folder / "cache/db"));

  const OwnDaemon alone({{"CUBIND_CACHE_DIR", cache}, {"CUBIND_CACHE_DIR_UNSHARED", "1"}});
  EXPECT_EQ(Compile(alone, 1).err, "");
  EXPECT_TRUE(std::filesystem::exists(folder / "cache/db/CURRENT"));
}

}  // namespace
}  // namespace cubind::test
