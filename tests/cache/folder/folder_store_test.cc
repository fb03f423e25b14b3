#include "cache/folder/folder_store.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <future>

#include "absl/strings/str_cat.h"
#include "cache/folder/folder_lease_board.h"
#include "cache/leases.h"
#include "tests/cache/store_suite.h"
#include "tests/support/process.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

Digest NumberedKey(int number) { return Digest::Of(absl::StrCat(number)); }

struct FolderHost {
  explicit FolderHost(const std::string& folder, uint64_t limit = 1 << 30)
      : guard(folder),
        store({folder, {.is_signed = true}}, limit, guard),
        board({folder, {.is_signed = true}}, guard) {}

  MountGuard guard;
  FolderStore store;
  FolderLeaseBoard board;
};

struct FolderFixture {
  Store& store() { return host.store; }

  TempFolder folder;
  FolderHost host{folder / "not made/yet é"};
};

std::vector<fs::path> FilesUnder(const std::string& folder) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
    if (file.is_regular_file()) files.push_back(file.path());
  }
  return files;
}

void SetTime(const fs::path& file, time_t seconds) {
  const timespec times[] = {{seconds, 0}, {seconds, 0}};
  ASSERT_EQ(utimensat(AT_FDCWD, file.c_str(), times, 0), 0);
}

}  // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Folder, StoreSuite, FolderFixture);

namespace {

TEST(FolderStore, AnyHostEvictsTheLeastRecentlyUsedAndNothingElse) {
  const TempFolder folder;
  const std::string value(8000, 'x');
  FolderHost first(folder.path());
  for (int i = 0; i < 100; ++i)
    ASSERT_TRUE(first.store.Put({{Table::kEntries, NumberedKey(i), value}}).ok());
  for (const fs::path& file : FilesUnder(folder.path())) SetTime(file, 1000);
  const std::string foreign = folder.Write("shared-1/00/notes.txt", "mine");
  SetTime(foreign, 1);

  FolderHost second(folder.path(), 10 * 8192);
  ASSERT_TRUE(second.store.Get(Table::kEntries, NumberedKey(7)).ok());
  ASSERT_TRUE(second.store.Put({{Table::kEntries, NumberedKey(100), value}}).ok());
  EXPECT_TRUE(Eventually([&] { return first.store.ListEntries()->size() == 8; }));
  EXPECT_TRUE(first.store.Has(Table::kEntries, NumberedKey(7)));
  EXPECT_TRUE(first.store.Has(Table::kEntries, NumberedKey(100)));
  EXPECT_EQ(Contents(foreign), "mine");
  EXPECT_TRUE(absl::IsResourceExhausted(
      second.store.Put({{Table::kBlobs, NumberedKey(0), std::string(100'000, 'x')}})));
}

TEST(FolderStore, MakesFilesAsOpenAsTheFolderWhateverTheUmask) {
  const mode_t old = umask(077);
  for (const auto& [given, files] :
       {std::pair(02770, 0660), {01777, 0666}, {0700, 0600}, {0755, 0644}}) {
    const TempFolder folder;
    chmod(folder.path().c_str(), given);
    ASSERT_TRUE(FolderHost(folder.path()).store.Put({{Table::kBlobs, NumberedKey(0), "x"}}).ok());
    const fs::path file = FilesUnder(folder.path()).at(0);
    EXPECT_EQ(static_cast<int>(fs::status(file).permissions()), files);
    EXPECT_EQ(static_cast<int>(fs::status(file.parent_path()).permissions()), given & ~01000);
  }
  umask(old);
}

TEST(FolderStore, ReadsNeitherALinkNorAPipe) {
  const TempFolder folder;
  FolderHost host(folder.path());
  ASSERT_TRUE(host.store.Put({{Table::kBlobs, NumberedKey(0), "x"}}).ok());
  const fs::path file = FilesUnder(folder.path()).at(0);
  fs::remove(file);
  fs::create_symlink(folder.Write("private", "text"), file);
  EXPECT_TRUE(absl::IsDataLoss(host.store.Get(Table::kBlobs, NumberedKey(0)).status()));
  fs::remove(file);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  EXPECT_TRUE(absl::IsDataLoss(host.store.Get(Table::kBlobs, NumberedKey(0)).status()));
  ASSERT_TRUE(host.store.Put({{Table::kBlobs, NumberedKey(0), "mended"}}).ok());
  EXPECT_EQ(host.store.Get(Table::kBlobs, NumberedKey(0)).value(), "mended");
}

// That is what makes NFS forget that a name in it was missing.
TEST(FolderStore, OpensTheFolderAboveAShardThatIsMissing) {
  const TempFolder folder;
  const UniqueFd events(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  ASSERT_GE(inotify_add_watch(events.get(), folder.path().c_str(), IN_OPEN), 0);
  EXPECT_TRUE(absl::IsNotFound(
      FolderHost(folder.path()).store.Get(Table::kBlobs, NumberedKey(0)).status()));
  char event[1024];
  EXPECT_GT(read(events.get(), event, sizeof event), 0);
}

TEST(MountGuard, WaitsForACallThatMakesProgress) {
  const auto slow = [] {
    for (int step = 0; step < 60; ++step) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      MountGuard::NoteProgress();
    }
    return absl::OkStatus();
  };
  EXPECT_EQ(MountGuard("/mnt").Run(slow, std::chrono::milliseconds(200)), absl::OkStatus());
}

TEST(MountGuard, FailsAtOnceWhileACallIsLateAndThenRecovers) {
  MountGuard guard("/mnt");
  std::promise<void> answer;
  const auto hang = [answered = answer.get_future().share()] {
    answered.wait();
    return absl::OkStatus();
  };
  EXPECT_TRUE(absl::IsUnavailable(guard.Run(hang, std::chrono::milliseconds(1))));
  EXPECT_TRUE(absl::IsUnavailable(guard.Run([] { return absl::OkStatus(); })));
  answer.set_value();
  EXPECT_TRUE(Eventually([&] { return guard.Run([] { return absl::OkStatus(); }).ok(); }));
}

TEST(FolderLeases, ALiveHostKeepsItsLeaseAndOneOfManyInheritsADeadOnes) {
  const TempFolder folder;
  const Digest task = NumberedKey(0);
  FolderHost live(folder.path());
  Leases leases(live.board);
  const Leases::Lease kept(leases, leases.Look(task, NumberedKey(1)));
  ASSERT_FALSE(kept.is_refused());
  ASSERT_FALSE(FolderHost(folder.path()).board.Take(task, {NumberedKey(2), "dead"})->is_held);
  // The dead host's clock was far ahead.
  for (const fs::path& file : FilesUnder(folder.path())) SetTime(file, 4'000'000'000);

  std::atomic<int> heirs = 0;
  std::vector<std::jthread> hosts(6);
  for (size_t i = 0; i < hosts.size(); ++i) {
    hosts[i] = std::jthread([&, i] {
      FolderHost host(folder.path());
      const std::vector<Digest> jobs = {NumberedKey(1), NumberedKey(2)};
      EXPECT_TRUE(Eventually([&] { return !host.board.AreHeld(jobs)->at(1) || heirs > 0; }));
      if (!host.board.Take(task, {NumberedKey(2), absl::StrCat("heir", i)})->is_held) ++heirs;
      EXPECT_TRUE(host.board.Take(task, {NumberedKey(1), "thief"})->is_held);
    });
  }
  hosts.clear();
  EXPECT_EQ(heirs, 1);
}

TEST(FolderLeases, AResultThatWasSharedSinceTheSearchRefusesTheLease) {
  const TempFolder folder;
  FolderHost one(folder.path());
  FolderHost other(folder.path());
  Leases ones(one.board);
  Leases others(other.board);
  const Leases::Sighting early = others.Look(NumberedKey(0), NumberedKey(0));
  {
    Leases::Lease lease(ones, ones.Look(NumberedKey(0), NumberedKey(0)));
    EXPECT_TRUE(others.Look(NumberedKey(0), NumberedKey(0)).is_running_elsewhere);
    lease.NoteResultShared();
  }
  EXPECT_TRUE(Leases::Lease(others, early).is_refused());
  EXPECT_FALSE(Leases::Lease(others, others.Look(NumberedKey(0), NumberedKey(0))).is_refused());
}

}  // namespace
}  // namespace cubind::test
