#include "client/agent/compare/same_code.h"

#include <gtest/gtest.h>

#include "tests/support/direct.h"

namespace cubind::agent {
namespace {

void ExpectSameCodeSeesAllButPaths(const std::string& target) {
  const auto compile = [&](const std::string& name, const std::string& change) {
    return test::CompileDirectly({name,
                                  R"(
        namespace { __device__ int table[2] = {3, 4 + DATA}; }
        __constant__ int weights[2] = {5, 6 + CONSTANT};
        __global__ void k(int* x) {
          assert(*x);
          printf(TEXT ? "yes" : "not");
          *x = table[*x]++ * weights[x[1]] + 100 + CODE;
        })",
                                  {target, "-w", "-DDATA=0", "-DCONSTANT=0", "-DTEXT=0", "-DCODE=0",
                                   "-U" + change, "-D" + change + "=1"}});
  };
  const test::DirectResult first = compile("/one/k.cu", "NOTHING");
  const test::DirectResult moved = compile("/another/folder/k.cu", "NOTHING");
  ASSERT_TRUE(first.succeeded) << first.log;
  ASSERT_NE(first.cubin, moved.cubin);
  EXPECT_TRUE(SameCode(first.cubin, moved.cubin));
  EXPECT_TRUE(SameCode(first.ptx, moved.ptx));
  for (const char* change : {"DATA", "CONSTANT", "TEXT", "CODE"}) {
    const test::DirectResult changed = compile("/one/k.cu", change);
    ASSERT_TRUE(changed.succeeded) << changed.log;
    EXPECT_FALSE(SameCode(first.cubin, changed.cubin)) << change;
    EXPECT_FALSE(SameCode(first.ptx, changed.ptx)) << change;
  }
  EXPECT_FALSE(SameCode(first.cubin, first.ptx));
  EXPECT_FALSE(SameCode(first.cubin, ""));
  EXPECT_FALSE(SameCode(first.cubin, first.cubin.substr(0, first.cubin.size() / 2)));
}

TEST(SameCode, SeesInstructionsAndDataButNotPaths) { ExpectSameCodeSeesAllButPaths("-arch=sm_80"); }

TEST(SameCode, DoesSoFromSm100OnToo) {
  if (!test::CompileDirectly({"k.cu", "", {"-arch=sm_100"}}).succeeded) {
    GTEST_SKIP() << "this NVRTC has no sm_100";
  }
  ExpectSameCodeSeesAllButPaths("-arch=sm_100");
  ExpectSameCodeSeesAllButPaths("-arch=sm_120");
}

}  // namespace
}  // namespace cubind::agent
