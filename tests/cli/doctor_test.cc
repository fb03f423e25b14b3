#include "tests/support/builds.h"
#include "tests/support/mounts.h"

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

TEST(Doctor, NamesALackOfPermission) {
  if (geteuid() != 0 || !MakeMountsPrivate())
    GTEST_SKIP() << "it takes root to become another user";
  const TestDaemon daemon;
  const InstallationForOthers installation;
  const TempFolder home;
  std::filesystem::permissions(home.path(), std::filesystem::perms::all);
  const TempFolder closed;
  const auto as_nobody = [&](const std::string& command, Variables variables) {
    variables.insert(
        {{"CUBIND_CACHE_DIR", home / "cache"}, {"CUBIND_TOOLCHAIN", installation.toolkit.path()}});
    return Execute({{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                     installation.program(), command},
                    variables,
                    home.path()});
  };
  for (const auto& [name, value] : Variables{{"CUBIND_SERVER", daemon.address()},
                                             {"CUBIND_PACKS", closed / "a.pack"},
                                             {"CUBIND_SHARED_CACHE", closed / "shared"}}) {
    const Finished doctor = as_nobody("doctor", {{name, value}});
    EXPECT_EQ(doctor.code, 3) << name << doctor;
    EXPECT_THAT(doctor.out + doctor.err,
                AllOf(HasSubstr("Permission denied"), Not(HasSubstr("Bad file descriptor"))))
        << name;
  }
  as_nobody("stop", {});
}

}  // namespace
}  // namespace cubind::test
