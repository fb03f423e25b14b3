// The user's own daemon builds with each client's toolkit, whoever started it.

#include <filesystem>

#include "base/cuda/library_identity.h"
#include "base/cuda/toolchain_layout.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;

const std::string kRelease = Storing("__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__");

ToolchainLayout LayoutOf(const std::string& toolkit) { return FindToolchains(toolkit)->at(0); }

void LinkLibrary(const std::string& library, const std::string& folder) {
  fs::create_directories(folder);
  for (const std::string& file : FilesOfLibrary(library)) {
    fs::create_symlink(fs::canonical(file), folder / fs::path(file).filename());
  }
}

class OwnToolkit : public ::testing::Test {
 protected:
  Command Compile(const std::string& toolkit, const std::string& text) const {
    root_.Write("k.cu", text);
    Command command = daemon_.Client({"compile", "k.cu", "--arch=sm_90", "-o", "-"}, root_.path());
    command.environment["CUBIND_TOOLCHAIN"] = "";
    command.environment["CUDA_HOME"] = toolkit;
    return command;
  }

  static void ExpectCode(const Command& command, const std::string& cubin) {
    const Finished finished = Execute(command);
    EXPECT_TRUE(!cubin.empty() && finished.out == cubin) << finished.err;
  }

  TempFolder root_;
  OwnDaemon daemon_;
};

class TwoOwnToolkits : public OwnToolkit {
 protected:
  void SetUp() override {
    if (Cuda12Toolkit().empty()) GTEST_SKIP() << "CUBIND_TEST_CUDA12 names no second toolkit";
    if (CodeOf(Toolkit()) == CodeOf(Cuda12Toolkit())) GTEST_SKIP() << "the toolkits are the same";
  }
  static std::string CodeOf(const std::string& toolkit) {
    return Directly(Text(kRelease), toolkit).cubin;
  }
};

TEST_F(TwoOwnToolkits, AnotherCudaHomeIsAnotherToolchain) {
  for (const std::string& toolkit : {Cuda12Toolkit(), Toolkit(), Cuda12Toolkit()}) {
    ExpectCode(Compile(toolkit, kRelease), CodeOf(toolkit));
  }
  EXPECT_EQ(daemon_.stats().compiles(), 2U);
}

TEST_F(TwoOwnToolkits, ContainersWithOtherBuildsAndHeadersAtOnePathGetTheirOwnAndHit) {
  if (Execute({{"sh", "-c", "unshare --mount true"}}).code != 0) {
    GTEST_SKIP() << "this user may not make a mount namespace";
  }
  fs::create_directory(root_ / "cuda");
  const Words toolkits = {Toolkit(), Cuda12Toolkit()};
  for (const size_t i : {0, 1}) {
    LinkLibrary(LayoutOf(toolkits[i]).nvrtc, absl::StrCat(root_ / "image", i, "/lib"));
    root_.Write(absl::StrCat("image", i, "/include/cuda_runtime_api.h"), "");
    root_.Write(absl::StrCat("image", i, "/include/n.h"), absl::StrCat("#define N ", i, "\n"));
  }
  for (const size_t i : {0, 1, 0, 1}) {
    Command command = Compile(root_ / "cuda", "#include <n.h>\n" + Storing("N"));
    command.words.insert(command.words.begin(),
                         {"unshare", "--mount", "sh", "-c",
                          R"(mount --bind "$0" cuda && exec "$@")", absl::StrCat("image", i)});
    ExpectCode(command, Directly(Text(Storing(absl::StrCat(i))), toolkits[i]).cubin);
  }
  EXPECT_EQ(daemon_.stats().compiles(), 2U);
}

TEST_F(OwnToolkit, OneThatGainsOrLosesHeadersIsNoticed) {
  LinkLibrary(LayoutOf(Toolkit()).nvrtc, root_ / "cuda/lib");
  const std::string text =
      "#if __has_include(<n.h>)\n#include <n.h>\n#else\n#define N 1\n#endif\n" + Storing("N");
  const auto expect = [&](const std::string& value) {
    ExpectCode(Compile(root_ / "cuda", text), Directly(Text(Storing(value))).cubin);
  };
  expect("1");
  root_.Write("cuda/include/cuda_runtime_api.h", "");
  expect("1");
  root_.Write("cuda/include/cccl/n.h", "#define N 2\n");
  root_.Write("cuda/include/cccl/cuda/std/version", "");
  expect("2");
  root_.Write("cuda/include/n.h", "#define N 3\n");
  fs::remove_all(root_ / "cuda/include/cccl");
  expect("3");
  fs::remove_all(root_ / "cuda/include");
  expect("1");
}

TEST_F(TwoOwnToolkits, WarmKeepsARecipesToolchainOrSaysThatItIsGone) {
  LinkLibrary(LayoutOf(Cuda12Toolkit()).nvrtc, root_ / "old/lib");
  ExpectCode(Compile(root_ / "old", kRelease), CodeOf(Cuda12Toolkit()));
  const Finished kept = Execute(daemon_.Client({"warm", "--arch", "sm_80"}));
  EXPECT_THAT(kept.out, HasSubstr("1 built"));
  EXPECT_EQ(kept.err, "");

  ASSERT_EQ(Execute(daemon_.Client({"stop"})).code, 0);
  fs::remove_all(root_ / "old");
  EXPECT_THAT(Execute(daemon_.Client({"warm", "--arch", "sm_86"})).err,
              AllOf(HasSubstr("another toolchain for 1: CUDA 12."), HasSubstr(root_ / "old")));
}

TEST_F(TwoOwnToolkits, ANewerOneWithoutHeadersDoesNotDisplaceAWholeOneUnlessPinned) {
  LinkLibrary(LayoutOf(Toolkit()).nvrtc, root_ / "bare/lib");
  const TestDaemon server({"--toolchain", root_ / "bare", "--toolchain", Cuda12Toolkit()});
  Connection client(server.settings());
  BuildSpec spec = For(Text(kRelease));
  EXPECT_THAT(Build(client, spec), HasCode(CodeOf(Cuda12Toolkit())));

  const v1::Description offer = client.Describe().value();
  const std::string release = offer.toolchains(0).nvrtc_release();
  EXPECT_THAT(release, ::testing::MatchesRegex(R"(1[0-9]\.[0-9]+\.[0-9]+)"));
  spec.toolchain.set_pin(release);
  EXPECT_THAT(Build(client, spec), HasCode(CodeOf(Toolkit())));
  spec.toolchain.set_pin(release + "0");
  for (const v1::ToolchainInfo& info : offer.toolchains()) {
    EXPECT_THAT(client.Build(spec),
                FailsWith(absl::StatusCode::kFailedPrecondition, "CUDA " + info.nvrtc_release()));
  }
}

TEST_F(TwoOwnToolkits, DoctorFailsWhenNvJitLinkIsOlderThanNvrtc) {
  const Finished sound = Execute(daemon_.Client({"doctor"}));
  EXPECT_EQ(sound.code, 0) << sound;
  LinkLibrary(LayoutOf(Toolkit()).nvrtc, root_ / "mixed/lib");
  LinkLibrary(LayoutOf(Cuda12Toolkit()).nvjitlink, root_ / "mixed/lib");
  Command doctor = daemon_.Client({"doctor"});
  doctor.environment["CUBIND_TOOLCHAIN"] = root_ / "mixed";
  const Finished mixed = Execute(doctor);
  EXPECT_NE(mixed.code, 0);
  EXPECT_THAT(mixed.out, HasSubstr("nvJitLink"));
}

}  // namespace
}  // namespace cubind::test
