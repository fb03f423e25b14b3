#include "tests/support/builds.h"

namespace cubind::test {
namespace {

TEST(Doctor, FailsWhenTheDriverLoadsNoToolchainsCode) {
  const TestDaemon daemon;
  const TempFolder folder;
  const std::string source = "int cuDriverGetVersion(int* version) { *version = 11080; return 0; }";
  const Words compile = {"cc", "-shared", "-fPIC", "-xc", "-", "-o", "libcuda.so.1"};
  ASSERT_EQ(Execute({compile, {}, folder.path(), source}).code, 0);
  Command doctor = daemon.Client({"doctor"});
  doctor.environment["LD_LIBRARY_PATH"] = folder.path() + ":" + Environment("LD_LIBRARY_PATH");
  const Finished finished = Execute(doctor);
  EXPECT_EQ(finished.code, 3);
  EXPECT_THAT(finished.out, HasSubstr("for CUDA 11.8, loads no toolchain's code"));
}

}  // namespace
}  // namespace cubind::test
