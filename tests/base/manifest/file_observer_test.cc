#include "base/manifest/file_observer.h"

#include <gtest/gtest.h>

#include <climits>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

TEST(FileObserver, AMissingFileHidesNoneBesideIt) {
  const TempFolder root;
  root.Write("a.h", "a");
  root.Write("lib/b.h", "b");
  fs::create_symlink("nowhere", root / "lib/dangling.h");
  const fs::path before = fs::current_path();
  fs::current_path(root.path());
  DigestMemo memo;
  FileObserver observer(memo);
  for (const char* path :
       {"", "x.h", "lib/x.h", "lib/dangling.h", "lib/x/x.h", "lib/x/../b.h", "a.h/x.h", "li/b.h"}) {
    EXPECT_EQ(observer.Observe(path, true).kind, FileKind::kMissing) << path;
  }
  EXPECT_EQ(observer.Observe("a.h", true).digest, Digest::Of("a"));
  EXPECT_EQ(observer.Observe("lib/b.h", true).digest, Digest::Of("b"));
  fs::current_path(before);
}

TEST(FileObserver, APathIsTheSameWhateverWasLookedAtBefore) {
  const TempFolder root;
  root.Write("a.h", "a");
  root.Write("lib/b.h", "b");
  root.Write("lib/in/c.h", "c");
  root.Write("library/d.h", "d");
  fs::create_symlink("../a.h", root / "lib/link.h");
  fs::create_symlink("loop.h", root / "lib/loop.h");
  fs::create_directory_symlink("lib/in", root / "alias");
  std::vector<std::string> paths;
  for (const char* name :
       {"a.h",          "a.h/",      "a.h/x/x.h",  "alias/c.h",  "alias/../b.h", "alias/..",
        "li/x.h",       "li/x/x.h",  "lib",        "lib/",       "lib/.",        "lib/..",
        "lib//b.h",     "lib/b.h",   "lib/in/c.h", "lib/link.h", "lib/loop.h",   "lib/x.h",
        "lib/x/../b.h", "lib/x/x.h", "library/d.h"}) {
    paths.push_back(root / name);
  }
  // The kernel takes this folder, but no file's path in it.
  const std::string long_folder = (root / "lib").append(PATH_MAX - 2 - (root / "lib").size(), '/');
  paths.push_back(long_folder + "b.h");
  paths.push_back(long_folder + ".");

  DigestMemo memo;
  for (const std::string& earlier : paths) {
    for (const std::string& path : paths) {
      const FileState alone = FileObserver(memo).Observe(path, true);
      EXPECT_EQ(alone.kind != FileKind::kMissing, RealPath(path) && path.size() < PATH_MAX) << path;
      FileObserver observer(memo);
      observer.Observe(earlier, true);
      observer.Observe(earlier, true);
      const FileState after = observer.Observe(path, true);
      EXPECT_EQ(after.kind, alone.kind) << path << " after " << earlier;
      EXPECT_EQ(after.digest, alone.digest) << path << " after " << earlier;
    }
  }
}

TEST(FileObserver, ForAProxyNoFolderOfItsOwnProcessCountsAsMissing) {
  DigestMemo memo;
  FileObserver observer(memo, /*is_proxy=*/true);
  for (const char* path : {"/dev/fd/999/a.h", "/dev/fd/999/b.h", "/dev/fd/999/lib/c.h"}) {
    EXPECT_EQ(observer.Observe(path, true).kind, FileKind::kUnreadable) << path;
  }
}

TEST(FileObserver, AMissingFolderIsRememberedForOneRequestOnly) {
  const TempFolder root;
  DigestMemo memo;
  FileObserver first(memo);
  EXPECT_EQ(first.Observe(root / "lib/a.h", true).kind, FileKind::kMissing);
  root.Write("lib/b.h", "b");
  EXPECT_EQ(first.Observe(root / "lib/b.h", true).kind, FileKind::kMissing);
  EXPECT_EQ(FileObserver(memo).Observe(root / "lib/b.h", true).digest, Digest::Of("b"));
}

}  // namespace
}  // namespace cubind::test
