#include "base/os/control_groups.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

class ControlGroups : public ::testing::Test {
 protected:
  // A line of mountinfo.
  std::string Mount(const std::string& root, const std::string& folder, const std::string& rest) {
    return absl::StrCat("40 36 0:36 ", root, " ",
                        absl::StrReplaceAll(root_ / folder, {{" ", "\\040"}}),
                        " rw,relatime shared:9 - ", rest, "\n");
  }

  const TempFolder root_;
};

TEST_F(ControlGroups, OfVersionOneLimitFromAnyDepth) {
  root_.Write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  root_.Write("memory/slurm/job/memory.limit_in_bytes", "8000\n");
  root_.Write("memory/slurm/job/step/memory.limit_in_bytes", "9000\n");
  root_.Write("memory/other/memory.limit_in_bytes", "1\n");
  root_.Write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root_.Write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root_.Write("cpu,cpuacct/a:b/cpu.cfs_quota_us", "250000\n");
  root_.Write("cpu,cpuacct/a:b/cpu.cfs_period_us", "100000\n");
  const GroupLimits limits = GroupLimits::Read(
      "5:cpuset:/other\n4:memory:/slurm/job/step\n2:cpu,cpuacct:/a:b\n0::/other\n",
      Mount("/", "memory", "cgroup cgroup rw,memory") +
          Mount("/", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct"));
  EXPECT_EQ(limits.memory, 8000);
  EXPECT_EQ(limits.cores, 2.5);
}

TEST_F(ControlGroups, AreFoundInAContainerThatMountsOnlyItsOwnPart) {
  root_.Write("memory/memory.limit_in_bytes", "8000\n");
  root_.Write("memory/inner/memory.limit_in_bytes", "3000\n");
  const std::string mounts = Mount("/docker/abc", "memory", "cgroup cgroup rw,memory");
  EXPECT_EQ(GroupLimits::Read("4:memory:/docker/abc\n", mounts).memory, 8000);
  EXPECT_EQ(GroupLimits::Read("4:memory:/docker/abc/inner\n", mounts).memory, 3000);
}

TEST_F(ControlGroups, OfVersionTwoLimitFromAnyDepth) {
  root_.Write("v 2/pod/memory.max", "5000\n");
  root_.Write("v 2/pod/cpu.max", "max 100000\n");
  root_.Write("v 2/pod/app/memory.max", "max\n");
  root_.Write("v 2/pod/app/cpu.max", "50000 100000\n");
  const std::string mounts = Mount("/", "v 2", "cgroup2 cgroup2 rw");
  EXPECT_EQ(GroupLimits::Read("0::/pod/app\n", mounts).memory, 5000);
  EXPECT_EQ(GroupLimits::Read("0::/pod/app\n", mounts).cores, 0.5);
  EXPECT_EQ(GroupLimits::Read("0::/\n", mounts).memory, HUGE_VAL);
}

TEST_F(ControlGroups, HaveFreeWhatCachedFilesHold) {
  root_.Write("v2/pod/memory.max", "5000\n");
  root_.Write("v2/pod/memory.current", "4500\n");
  root_.Write("v2/pod/memory.stat", "anon 900\ninactive_file 1000\nactive_file 200\n");
  root_.Write("v2/pod/app/memory.max", "4000\n");
  root_.Write("v2/pod/app/memory.current", "100\n");
  EXPECT_EQ(GroupLimits::Read("0::/pod/app\n", Mount("/", "v2", "cgroup2 cgroup2 rw")).free_memory,
            1700);
  root_.Write("v1/memory.limit_in_bytes", "5000\n");
  root_.Write("v1/memory.usage_in_bytes", "4500\n");
  root_.Write("v1/memory.stat", "active_file 1\ntotal_inactive_file 30\ntotal_active_file 400\n");
  EXPECT_EQ(
      GroupLimits::Read("4:memory:/\n", Mount("/", "v1", "cgroup cgroup rw,memory")).free_memory,
      930);
}

}  // namespace
}  // namespace cubind::test
