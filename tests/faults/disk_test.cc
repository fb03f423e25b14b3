#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>

#include "absl/strings/match.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

SourceSpec Kernel(int number) { return Text(Storing(absl::StrCat(number))); }

// A tmpfs that only this process and its children see.
class PrivateDisk {
 public:
  explicit PrivateDisk(const std::string& size) {
    const std::string user = absl::StrCat("0 ", geteuid(), " 1");
    const std::string group = absl::StrCat("0 ", getegid(), " 1");
    if (unshare(CLONE_NEWNS) != 0) {
      if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return;
      std::ofstream("/proc/self/setgroups") << "deny";
      std::ofstream("/proc/self/uid_map") << user;
      std::ofstream("/proc/self/gid_map") << group;
    }
    is_mounted_ = mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                  mount("none", path().c_str(), "tmpfs", 0, ("size=" + size).c_str()) == 0;
  }
  ~PrivateDisk() { umount2(path().c_str(), MNT_DETACH); }

  bool is_mounted() const { return is_mounted_; }
  const std::string& path() const { return folder_.path(); }
  bool SetFlags(unsigned long flags) const {
    return mount(nullptr, path().c_str(), nullptr, MS_REMOUNT | flags, nullptr) == 0;
  }

 private:
  TempFolder folder_;
  bool is_mounted_ = false;
};

// Whether a new kernel comes to be stored.
bool StoresAgain(Connection& client, int number) {
  return Eventually([&] {
    const auto results = client.Build(For(Kernel(number)));
    return results.ok() && results->at(0).origin() == v1::ORIGIN_CACHE;
  });
}

std::string DamageAFile(const std::string& folder, std::mt19937& random) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator(folder + "/db")) {
    if (entry.file_size() > 0) files.push_back(entry.path());
  }
  files.emplace_back(folder + "/format");
  std::ranges::sort(files);
  const fs::path& file = files[random() % files.size()];
  std::string data = ReadFile(file).value_or("?");
  const uint32_t kind = random() % 4;
  if (kind == 0) {
    fs::remove(file);
  } else if (kind == 1) {
    fs::resize_file(file, random() % data.size());
  } else {
    for (int i = 0; i < 3; ++i) data[random() % data.size()] ^= static_cast<char>(0x80);
    std::fstream(file, std::ios::in | std::ios::out | std::ios::binary) << data;
  }
  return absl::StrCat(kind == 0 ? "deleted " : kind == 1 ? "cut " : "flipped ", file.string());
}

TEST(Disk, DamagedCacheFilesNeverGiveAWrongByte) {
  Words expected(6);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = Directly(Kernel(i)).cubin;
  TestDaemon daemon;
  Connection client(daemon.settings());
  const auto check_all = [&] {
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_THAT(Build(client, For(Kernel(i))), HasCode(expected[i]));
    }
  };
  std::mt19937 random(1);
  check_all();
  for (int round = 0; round < Times(12, 150); ++round) {
    const bool while_running = round % 3 == 2;
    if (!while_running) daemon.Kill();
    SCOPED_TRACE(DamageAFile(daemon.cache_folder(), random));
    if (!while_running) daemon.Start();
    check_all();
    ASSERT_TRUE(StoresAgain(client, 100 + round));
  }
}

TEST(Disk, AFullDiskCostsNoAnswerAndStoringResumes) {
  const PrivateDisk disk("48m");
  if (!disk.is_mounted()) GTEST_SKIP() << "this user may mount no tmpfs";
  TestDaemon daemon({"--cache-dir", disk.path() + "/cache"});
  Connection client(daemon.settings());
  ASSERT_TRUE(StoresAgain(client, 0));

  const std::string filler = disk.path() + "/filler";
  std::ofstream(filler) << std::string(48 << 20, 'x');
  for (int number = 1; number < 4; ++number) {
    EXPECT_THAT(Build(client, For(Kernel(number))), HasCode(Directly(Kernel(number)).cubin));
  }
  EXPECT_GT(daemon.stats().store_failures(), 0U);
  EXPECT_EQ(Build(client, For(Kernel(0))).origin(), v1::ORIGIN_CACHE);

  daemon.Kill();
  daemon.Start();
  EXPECT_THAT(Build(client, For(Kernel(4))), HasCode(Directly(Kernel(4)).cubin));
  fs::remove(filler);
  EXPECT_TRUE(StoresAgain(client, 5));
  EXPECT_EQ(Build(client, For(Kernel(0))).origin(), v1::ORIGIN_CACHE);
}

TEST(Disk, ALackOfInodesIsNamed) {
  const PrivateDisk disk("48m,nr_inodes=4");
  if (!disk.is_mounted()) GTEST_SKIP() << "this user may mount no tmpfs";
  const OwnDaemon daemon(Variables{{"CUBIND_CACHE_DIR", disk.path() + "/cache"}});
  const Finished finished = Execute(daemon.Client({"stats"}));
  EXPECT_EQ(finished.code, 3);
  EXPECT_THAT(finished.err, HasSubstr("inodes"));
}

TEST(Disk, AReadOnlyCacheFolderCostsNoAnswerAndNoEntry) {
  const PrivateDisk disk("48m");
  if (!disk.is_mounted()) GTEST_SKIP() << "this user may mount no tmpfs";
  const TempFolder sockets;
  TestDaemon daemon({"--cache-dir", disk.path(), "--listen", "unix:" + (sockets / "s")});
  Connection client({.server = daemon.network_address()});
  ASSERT_TRUE(StoresAgain(client, 0));
  daemon.Stop();
  ASSERT_TRUE(disk.SetFlags(MS_RDONLY));
  daemon.Start();
  EXPECT_THAT(Build(client, For(Kernel(1))), HasCode(Directly(Kernel(1)).cubin));
  EXPECT_EQ(Build(client, For(Kernel(0))).origin(), v1::ORIGIN_CACHE);
  EXPECT_THAT(client.Describe()->problems(0), HasSubstr("cannot store"));
  ASSERT_TRUE(disk.SetFlags(0));
  EXPECT_TRUE(StoresAgain(client, 2));
  EXPECT_EQ(Build(client, For(Kernel(0))).origin(), v1::ORIGIN_CACHE);
}

TEST(Disk, AServerOutlivesTheDeletionOfItsFolder) {
  TestDaemon daemon;
  Connection client(daemon.settings());
  ASSERT_TRUE(StoresAgain(client, 0));
  fs::remove_all(daemon.cache_folder());
  ASSERT_TRUE(Eventually([&] { return fs::exists(daemon.cache_folder() + "/db/CURRENT"); }));
  Connection newcomer(daemon.settings());
  ASSERT_TRUE(StoresAgain(newcomer, 1));
  daemon.Kill();
  daemon.Start();
  EXPECT_EQ(Build(client, For(Kernel(1))).origin(), v1::ORIGIN_CACHE);
}

TEST(Disk, ADaemonWhoseFolderWasDeletedLeavesTheNextOnesFilesAlone) {
  TestDaemon first;
  // Its files get higher numbers than a new database's.
  first.Stop();
  first.Start();
  first.process().Signal(SIGSTOP);
  fs::remove_all(first.cache_folder());

  TestDaemon second({"--cache-dir", first.cache_folder()});
  Connection client(second.settings());
  ASSERT_TRUE(StoresAgain(client, 0));
  first.process().Signal(SIGCONT);
  EXPECT_EQ(first.process().Wait().code, 0);
  second.Kill();
  second.Start();
  EXPECT_EQ(Build(client, For(Kernel(0))).origin(), v1::ORIGIN_CACHE);
}

TEST(Disk, ASocketComesBackWithItsFolder) {
  const TempFolder root;
  fs::create_directory(root / "run");
  TestDaemon daemon({"--listen", "unix:" + (root / "run/s")});
  fs::remove_all(root / "run");
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(daemon.process().err(), "was deleted"); }));
  fs::create_directory(root / "run");
  Connection client({.server = "unix:" + (root / "run/s")});
  EXPECT_TRUE(Eventually([&] { return client.Describe().ok(); }));
}

TEST(Disk, ASecondDaemonIsRefusedTheFolderAndTheSocketButTakesAStaleOne) {
  const TempFolder root;
  const std::string socket = "unix:" + (root / "s");
  TestDaemon first({"--listen", socket});
  const auto serve = [&](const std::string& folder, const std::string& address) {
    return Execute({{CubindProgram(), "serve", "--toolchain", Toolkit(), "--cache-dir", folder,
                     "--listen", address}});
  };
  const Finished same_folder = serve(first.cache_folder(), "unix:" + (root / "other"));
  EXPECT_EQ(same_folder.code, 3);
  EXPECT_THAT(same_folder.err, HasSubstr("already holds the cache folder"));
  const Finished same_socket = serve(root / "cache", socket);
  EXPECT_EQ(same_socket.code, 3);
  EXPECT_THAT(same_socket.err, HasSubstr("already listening"));
  const Finished on_a_file = serve(root / "cache", "unix:" + root.Write("file", "mine"));
  EXPECT_EQ(on_a_file.code, 2);
  EXPECT_EQ(Contents(root / "file"), "mine");

  Connection client({.server = socket});
  EXPECT_EQ(client.Describe()->process_id(), first.id());
  first.Kill();
  const TestDaemon second({"--listen", socket});
  EXPECT_EQ(client.Describe()->process_id(), second.id());
}

}  // namespace
}  // namespace cubind::test
