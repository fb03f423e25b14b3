#include "base/manifest/digest_memo.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "base/manifest/file_observer.h"
#include "tests/support/mounts.h"
#include "tests/support/process.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

void AwaitSettled(const std::string& path) {
  const absl::Time changed = absl::FromUnixNanos(FileStamp::OfPath(path).value().changed_ns);
  ASSERT_TRUE(Eventually([&] { return absl::Now() - changed > absl::Milliseconds(2100); }));
}

// A folder on tmpfs, by way of a link.
struct MemoryFolder : TempFolder {
  MemoryFolder() {
    if (mkdtemp(real.data()) == nullptr) throw std::runtime_error("cannot write to /dev/shm");
    std::filesystem::remove(path());
    std::filesystem::create_directory_symlink(real, path());
  }
  ~MemoryFolder() { std::filesystem::remove_all(real); }

  std::string real = "/dev/shm/cubind-test-XXXXXX";
};

class DigestMemoTest : public testing::Test {
 protected:
  // Whether a new memo, as another process would have, gets by without reading the file.
  bool IsKnown(const std::string& path) const {
    DigestMemo::Mounts mounts;
    const std::optional<Digest> digest =
        DigestMemo(cache_.path()).FindOrRead(path, FileStamp::OfPath(path).value(), mounts, [] {
          return std::nullopt;
        });
    EXPECT_TRUE(!digest || digest == Digest::Of(Contents(path)));
    return digest.has_value();
  }

  Digest DigestOf(const std::string& path) const {
    return DigestMemo(cache_.path()).DigestOf(path).value();
  }

  TempFolder cache_;
  TempFolder files_;
  const std::string table_ = cache_ / "run/digests";
};

TEST_F(DigestMemoTest, SharesASettledFileUntilItChanges) {
  const std::string path = files_.Write("a.h", "one");
  AwaitSettled(path);
  EXPECT_FALSE(IsKnown(path));
  EXPECT_EQ(DigestOf(path), Digest::Of("one"));
  EXPECT_TRUE(IsKnown(path));

  const auto modified = std::filesystem::last_write_time(path);
  std::filesystem::last_write_time(files_.Write("a.h", "two"), modified);
  EXPECT_FALSE(IsKnown(path));
  EXPECT_EQ(DigestOf(path), Digest::Of("two"));
}

TEST_F(DigestMemoTest, RemembersAFileOfAnImageWithinItsMountAlone) {
  const std::string image = files_ / "image";
  const std::string mounted = files_ / "mounted";
  std::filesystem::create_directory(mounted);
  // Each image has the same inode, size and times for its file, and gets the same device.
  const auto mount = [&](const std::string& text) {
    files_.Write("tree/a.h", text);
    return Execute({{"sh", "-ec",
                     R"(touch -d @1000 tree/a.h; rm -f "$0"; truncate -s 1M "$0"
                        mkfs.ext2 -q -d tree "$0"; debugfs -w -R "sif a.h ctime @1000" "$0"
                        debugfs -w -R "sif a.h ctime_extra 0" "$0"; mount -o loop,ro "$0" "$1")",
                     image, mounted},
                    {},
                    files_.path()})
               .code == 0;
  };
  utsname system{};
  uname(&system);
  if (strverscmp(system.release, "6.8") < 0) GTEST_SKIP() << "this kernel has no unique mount ids";
  if (unshare(CLONE_NEWNS) != 0 || Execute({{"mount", "--make-rprivate", "/"}}).code != 0 ||
      !mount("one")) {
    GTEST_SKIP() << "this user cannot mount an image";
  }
  const std::string path = mounted + "/a.h";
  EXPECT_EQ(DigestOf(path), Digest::Of("one"));
  EXPECT_TRUE(IsKnown(path));
  DigestMemo lasting;
  EXPECT_EQ(lasting.DigestOf(path).value(), Digest::Of("one"));
  ASSERT_EQ(Execute({{"umount", mounted}}).code, 0);
  ASSERT_TRUE(mount("two"));
  EXPECT_EQ(DigestOf(path), Digest::Of("two"));
  EXPECT_EQ(lasting.DigestOf(path).value(), Digest::Of("two"));
  Execute({{"umount", mounted}});
}

// Writes through a mapping that is in use while the memo reads, and through one that comes and
// goes.
void ExpectToSeeMappedWrites(DigestMemo& memo, const std::vector<std::string>& paths) {
  const auto map = [](const std::string& path) {
    return static_cast<volatile char*>(mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED,
                                            UniqueFd(open(path.c_str(), O_RDWR)).get(), 0));
  };
  const auto write = [](volatile char* text) { *text = static_cast<char>(*text + 1); };
  const auto expect_seen = [&](const std::string& path) {
    const Digest remembered = memo.DigestOf(path).value();
    EXPECT_EQ(remembered, Digest::Of(Contents(path))) << path;
  };
  std::vector<volatile char*> held;
  for (const std::string& path : paths) {
    std::filesystem::copy_file(path, path + ".idle");
    write(held.emplace_back(map(path)));
  }
  AwaitSettled(paths.back());
  for (size_t i = 0; i < paths.size(); ++i) {
    for (const std::string& path : {paths[i], paths[i] + ".idle"}) {
      expect_seen(path);
      volatile char* text = path == paths[i] ? held[i] : map(path);
      write(text);
      munmap(const_cast<char*>(text), 1);
      expect_seen(path);
    }
  }
}

TEST_F(DigestMemoTest, SeesWritesThroughMappingsOnADiskAndInMemory) {
  const MemoryFolder memory;
  DigestMemo memo(cache_.path());
  ExpectToSeeMappedWrites(memo, {files_.Write("a.h", "0"), memory.Write("a.h", "0"),
                                 memory.Write("tool", std::string(1 << 20, '0'))});
}

TEST_F(DigestMemoTest, SeesWritesThroughMappingsUnderAnOverlay) {
  if (!MakeMountsPrivate()) GTEST_SKIP() << "this user cannot mount";
  const MemoryFolder memory;
  std::vector<std::string> paths;
  for (const TempFolder* under : std::vector<const TempFolder*>{&files_, &memory}) {
    for (const char* name : {"lower/old.h", "upper/a.h", "work/x", "top/x"})
      under->Write(name, "0");
    const std::string layers = "lowerdir=" + *under / "lower" + ",upperdir=" + *under / "upper" +
                               ",workdir=" + *under / "work";
    // No overlay can be the upper layer of another.
    if (mount("overlay", (*under / "top").c_str(), "overlay", 0, layers.c_str()) != 0) continue;
    paths.push_back(*under / "top/a.h");
  }
  if (paths.empty()) GTEST_SKIP() << "this kernel has no OverlayFS";
  DigestMemo memo(cache_.path());
  ExpectToSeeMappedWrites(memo, paths);
  if (const std::string old = files_ / "top/old.h"; std::filesystem::exists(old)) {
    DigestOf(old);
    EXPECT_TRUE(IsKnown(old));
  }
  for (const std::string& path : paths) umount2(std::string(FolderOf(path)).c_str(), MNT_DETACH);
}

TEST_F(DigestMemoTest, AProcessReadsALargeFileInMemoryOnce) {
  const MemoryFolder memory;
  const std::string path = memory.Write("tool", std::string(1 << 20, '0'));
  AwaitSettled(path);
  DigestMemo memo(cache_.path());
  DigestMemo::Mounts mounts;
  const Digest digest = memo.DigestOf(path).value();
  EXPECT_EQ(memo.FindOrRead(path, *FileStamp::OfPath(path), mounts, [] { return std::nullopt; }),
            digest);
  EXPECT_FALSE(IsKnown(path));
}

TEST_F(DigestMemoTest, SeesBehindAMountsCachedAttributes) {
  for (const char* name : {"edited.h", "replaced.h", "removed.h"}) files_.Write(name, "one");
  const FuseMount mount(files_.path(), "attr_timeout=60,entry_timeout=60");
  if (!mount.is_mounted()) GTEST_SKIP() << kNoFuse;
  AwaitSettled(files_ / "removed.h");
  DigestMemo memo(cache_.path());
  const auto look = [&](const char* name) {
    return FileObserver(memo).Observe(mount.path() + name, true);
  };
  for (const char* name : {"/edited.h", "/replaced.h", "/removed.h"}) {
    EXPECT_EQ(look(name).digest, Digest::Of("one"));
    EXPECT_TRUE(IsKnown(mount.path() + name));
  }
  files_.Write("edited.h", "two");
  std::filesystem::rename(files_.Write("new.h", "longer"), files_ / "replaced.h");
  std::filesystem::remove(files_ / "removed.h");
  EXPECT_EQ(DigestOf(mount.path() + "/edited.h"), Digest::Of("two"));
  EXPECT_EQ(look("/replaced.h").digest, Digest::Of("longer"));
  EXPECT_EQ(look("/removed.h").kind, FileKind::kMissing);
}

TEST(ChangeWatch, CountsMounts) {
  if (!MakeMountsPrivate()) GTEST_SKIP() << "this user cannot mount";
  const TempFolder folder;
  ChangeWatch watch;
  const uint64_t before = watch.OfMounts().value();
  EXPECT_EQ(watch.OfMounts(), before);
  const ReadOnlyMount mount(folder.path());
  EXPECT_NE(watch.OfMounts().value(), before);
}

TEST_F(DigestMemoTest, ADamagedOrOpenTableIsNotBelieved) {
  const std::string path = files_.Write("a.h", "one");
  AwaitSettled(path);
  DigestOf(path);
  const std::string whole = Contents(table_);
  const UniqueFd table(open(table_.c_str(), O_WRONLY));
  constexpr size_t kSlotSize = 64;
  for (auto at = static_cast<off_t>(whole.size() - kSlotSize); at < std::ssize(whole); ++at) {
    const char flipped = static_cast<char>(whole[at] ^ 1);
    ASSERT_EQ(pwrite(table.get(), &flipped, 1, at), 1);
    EXPECT_FALSE(IsKnown(path)) << at;
    ASSERT_EQ(pwrite(table.get(), &whole[at], 1, at), 1);
  }
  EXPECT_TRUE(IsKnown(path));

  ASSERT_EQ(fchmod(table.get(), 0666), 0);
  EXPECT_FALSE(IsKnown(path));
  ASSERT_EQ(fchmod(table.get(), 0600), 0);
  std::filesystem::resize_file(table_, whole.size() - kSlotSize / 2);
  EXPECT_FALSE(IsKnown(path));
  DigestOf(path);
  EXPECT_TRUE(IsKnown(path));
}

// A root file system that was made as an image has its times in whole seconds.
TEST_F(DigestMemoTest, SharesAProgramOfTheSystems) {
  const std::string path = FindProgram("env");
  utsname system{};
  uname(&system);
  const bool is_of_image = FileStamp::OfPath(path).value().changed_ns % 1'000'000'000 == 0;
  DigestOf(path);
  EXPECT_EQ(IsKnown(path), !is_of_image || strverscmp(system.release, "6.8") >= 0);
}

TEST_F(DigestMemoTest, WritersNeedNoTurns) {
  std::vector<std::string> paths(300);
  for (size_t i = 0; i < paths.size(); ++i) {
    paths[i] = files_.Write(std::to_string(i), std::to_string(i));
  }
  AwaitSettled(paths.back());
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] {
      for (const std::string& path : paths) EXPECT_EQ(DigestOf(path), Digest::Of(Contents(path)));
    });
  }
  writers.clear();
  // Two that take one free slot at once lose an entry, until it is next read.
  for (const std::string& path : paths) DigestOf(path);
  for (const std::string& path : paths) EXPECT_TRUE(IsKnown(path));
  EXPECT_LE(std::filesystem::file_size(table_), 4 << 20);
}

TEST_F(DigestMemoTest, WorksWithoutAFolderAndNamesWhatItCannotRead) {
  DigestMemo memo(files_.Write("not a folder", ""));
  EXPECT_EQ(memo.DigestOf(files_.Write("a.h", "one")).value(), Digest::Of("one"));
  EXPECT_EQ(memo.DigestOf(files_.path()).status().message(),
            files_.path() + " is not a regular file");
  EXPECT_EQ(memo.DigestOf(files_ / "b.h").status().message(),
            "cannot read " + files_ / "b.h" + ": No such file or directory");
}

}  // namespace
}  // namespace cubind::test
