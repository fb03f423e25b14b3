#include "base/manifest/file_observer.h"

#include <gtest/gtest.h>

#include <filesystem>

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
