#include "base/os/writers.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

using ::testing::HasSubstr;

constexpr uid_t kStranger = 54331;

TEST(Writers, AllFromTheTopDownMustBeClosedToOthers) {
  const TempFolder root;
  const std::string file = root.Write("top/inner/file", "");
  chmod(root.path().c_str(), 01777);
  EXPECT_EQ(CheckWriters(file, root / "top/"), absl::OkStatus());
  EXPECT_EQ(CheckWriters(root / "top/missing/file", root / "top"), absl::OkStatus());
  std::filesystem::create_symlink(root / "top", root / "link");
  for (const std::string& path : {root / "top", root / "top/inner", file}) {
    chmod(path.c_str(), 0777);
    for (const std::string& top : {root / "top", root / "top/", root / "link"}) {
      EXPECT_THAT(CheckWriters(top + "/inner/file", top).ToString(), HasSubstr("chmod -R o-w"))
          << path;
    }
    chmod(path.c_str(), 0775);
    EXPECT_EQ(CheckWriters(file, root / "top"), absl::OkStatus());
  }
}

TEST(Writers, WhatAStrangerPutIntoAnOpenFolderCountsUnlessItIsOurGroups) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root";
  const TempFolder root;
  const std::string file = root.Write("theirs/file", "");
  ASSERT_EQ(chown((root / "theirs").c_str(), kStranger, kStranger), 0);
  EXPECT_EQ(CheckWriters(file), absl::OkStatus());
  chmod(root.path().c_str(), 01777);
  EXPECT_THAT(CheckWriters(file).ToString(), HasSubstr("any user could have made"));
  ASSERT_EQ(chown((root / "theirs").c_str(), kStranger, getegid()), 0);
  EXPECT_EQ(CheckWriters(file), absl::OkStatus());
}

}  // namespace
}  // namespace cubind::test
