#include "base/os/random_names.h"

#include <sys/stat.h>

#include "base/os/file.h"
#include "gtest/gtest.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

class RandomNames : public testing::Test {
 protected:
  // What is left of a folder's name.
  std::string Left(const std::string& name, mode_t mode = 0700) const {
    const std::string path = folder_ / name;
    mkdir(path.c_str(), mode);
    return std::string(FileNameOf(WithoutRandomNames(path)));
  }

  const mode_t mask_ = umask(022);
  const TempFolder folder_;
};

TEST_F(RandomNames, ThoseOfMkdtempAndUuidsGo) {
  EXPECT_EQ(Left("tmpk3x9a0_b"), "tmp*");
  EXPECT_EQ(Left("tmpabcdefgh.cu"), "tmp*.cu");
  EXPECT_EQ(Left("tmp.Ab3dEf6hIj"), "tmp.*");
  EXPECT_EQ(Left("jit_x7k2p9qa"), "jit_*");
  EXPECT_EQ(Left("jit-aB3xQz"), "jit-*");
  EXPECT_EQ(Left("k-7c9e6679-7425-40de-944b-e07fc1f90ae7.cu", 0755), "k-*.cu");
  EXPECT_EQ(Left("7c9e6679742540de944be07fc1f90ae7", 0755), "*");
  EXPECT_EQ(Left("4242-0a1b2c3d-4e5f6a7b-8c9d0e1f", 0755), "*");
  EXPECT_EQ(WithoutRandomNames("/gone/tmpk3x9a0_b/k.cu"), "/gone/tmp*/k.cu");
}

TEST_F(RandomNames, ThoseThatPeopleOrDigestsGiveStay) {
  for (const char* name : {"alice", "alexander", "project2", "tmp", "test_kernel0", "build-v1.2"}) {
    EXPECT_EQ(Left(name), name);
  }
  for (const char* name :
       {"tmpproject1", "build_sm90a", "da39a3ee5e6b4b0d8255bfef95601890afd80709"}) {
    EXPECT_EQ(Left(name, 0755), name);
  }
}

}  // namespace
}  // namespace cubind::test
