#include <filesystem>
#include <fstream>

#include "base/cuda/library_identity.h"
#include "base/cuda/toolchain_layout.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;
using Code = absl::StatusCode;

// Puts the toolkit's NVRTC into `libraries`, and returns its path there.
std::string InstallNvrtc(const std::string& libraries, fs::copy_options how) {
  const std::string nvrtc = FindToolchains(Toolkit())->at(0).nvrtc;
  fs::create_directories(libraries);
  for (const std::string& file : FilesOfLibrary(nvrtc)) {
    fs::copy(fs::canonical(file), libraries / fs::path(file).filename(), how);
  }
  return libraries / fs::path(nvrtc).filename();
}

BuildSpec WithChoice(const std::string& pin, int driver, v1::Format format = v1::FORMAT_CUBIN) {
  BuildSpec spec = For(Text(kSaxpy), "sm_90", format);
  spec.toolchain.set_pin(pin);
  spec.toolchain.set_driver_version(driver);
  return spec;
}

TEST(Toolchains, AreFoundInEachLayout) {
  for (const char* libraries : {"lib64", "lib", "targets/x86_64-linux/lib", "nvidia/cu13/lib",
                                "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"}) {
    const TempFolder root;
    const std::string nvrtc = InstallNvrtc(root / libraries, fs::copy_options::create_symlinks);
    EXPECT_EQ(FindToolchains(root.path()).value().at(0).nvrtc, nvrtc);
  }
  const TempFolder empty;
  EXPECT_THAT(FindToolchains(empty.path()), FailsWith(Code::kInvalidArgument, empty.path()));
}

TEST(Toolchains, OneThatDoesNotWorkStopsTheServerAtStart) {
  const TempFolder root;
  root.Write("cuda/lib/libnvrtc.so.13", "not a library");
  const Finished serve = Execute(
      {{CubindProgram(), "serve", "--cache-dir", root / "cache", "--toolchain", root / "cuda"}});
  EXPECT_NE(serve.code, 0);
  EXPECT_THAT(serve.err, HasSubstr(root / "cuda does not work"));
}

TEST(Toolchains, AreKnownByContentAndNoticedWhenReplaced) {
  const TempFolder root;
  const std::string nvrtc = InstallNvrtc(root / "cuda/lib", fs::copy_options::none);
  fs::permissions(nvrtc, fs::perms::owner_write, fs::perm_options::add);
  const uintmax_t size = fs::file_size(nvrtc);
  const BuildSpec spec = For(Text(kSaxpy));
  {
    const TestDaemon original({"--cache-dir", root / "cache"});
    Connection client(original.settings());
    ASSERT_TRUE(Build(client, spec).succeeded());
  }
  const TestDaemon daemon({"--cache-dir", root / "cache", "--toolchain", root / "cuda"});
  Connection client(daemon.settings());
  EXPECT_EQ(Build(client, spec).origin(), v1::ORIGIN_CACHE);

  // The same version, in another build.
  std::ofstream(nvrtc, std::ios::app) << "patched";
  EXPECT_EQ(Build(client, spec).origin(), v1::ORIGIN_COMPILED);
  EXPECT_EQ(Build(client, For(Text(Storing("1")))).origin(), v1::ORIGIN_COMPILED);
  fs::resize_file(nvrtc, size);
  EXPECT_EQ(Build(client, spec).origin(), v1::ORIGIN_CACHE);
  EXPECT_EQ(Build(client, For(Text(Storing("1")))).origin(), v1::ORIGIN_COMPILED);
}

TEST(Toolchains, AnEditedToolkitHeaderCompilesAnew) {
  const TempFolder root;
  InstallNvrtc(root / "lib", fs::copy_options::create_symlinks);
  root.Write("include/cuda_runtime_api.h", "");
  root.Write("include/n.h", "#define N 1\n");
  root.Write("secret.h", "#define N 3\n");
  const TestDaemon daemon({"--toolchain", root.path()});
  Connection client(daemon.settings());
  const SourceSpec source = Text("#include <n.h>\n" + Storing("N"));
  EXPECT_THAT(Build(client, For(source)), HasCode(Directly(Text(Storing("1"))).cubin));
  EXPECT_EQ(Build(client, For(source)).origin(), v1::ORIGIN_CACHE);
  root.Write("include/n.h", "#define N 2\n");
  EXPECT_THAT(Build(client, For(source)), HasCode(Directly(Text(Storing("2"))).cubin));
  EXPECT_THAT(Build(client, For(Text("#include <../secret.h>"))), FailsInCode("secret.h"));

  // Two toolkits' headers must not be mixed.
  const TempFolder other;
  other.Write("cuda_runtime_api.h", "// another");
  EXPECT_THAT(Build(client, For(Text("#include <n.h>", {"-I" + other.path()}))),
              FailsInCode("n.h"));
}

TEST(Toolchains, ARequestGetsTheNewestThatItsDriverLoadsOrItsPin) {
  if (Cuda12Toolkit().empty()) GTEST_SKIP() << "CUBIND_TEST_CUDA12 names no second toolkit";
  const std::string newer = Directly(Text(kSaxpy)).cubin;
  const std::string older = Directly(Text(kSaxpy), Cuda12Toolkit()).cubin;
  if (newer == older) GTEST_SKIP() << "the two toolkits are the same";
  const TestDaemon daemon({"--toolchain", Cuda12Toolkit(), "--toolchain", Toolkit()});
  Connection client(daemon.settings());
  const v1::ToolchainInfo twelve = client.Describe()->toolchains(0);

  EXPECT_THAT(Build(client, WithChoice("", 0)), HasCode(newer));
  EXPECT_THAT(Build(client, WithChoice("", 12020)), HasCode(older));
  for (const std::string& pin :
       {std::string("12"), twelve.version(), twelve.id(), Cuda12Toolkit()}) {
    EXPECT_THAT(Build(client, WithChoice(pin, 0)), HasCode(older)) << pin;
  }
  EXPECT_THAT(Execute(daemon.Client({"explain"})).out, HasSubstr("another toolchain"));
  EXPECT_THAT(client.Build(WithChoice("", 11080)),
              FailsWith(Code::kFailedPrecondition, "CUDA 11.8"));
  EXPECT_THAT(client.Build(WithChoice("", 12000, v1::FORMAT_PTX)),
              FailsWith(Code::kFailedPrecondition, "gives PTX"));
  EXPECT_THAT(client.Build(WithChoice("14.2", 0)), FailsWith(Code::kFailedPrecondition, "14.2"));
  EXPECT_TRUE(Build(client, For(Text(kSaxpy), "sm_70")).succeeded());

  BuildSpec link = For(LinkSpec{.fragments = {{"", Text(kSaxpy)}}});
  link.toolchain.set_pin("12");
  EXPECT_TRUE(Build(client, link).succeeded());
}

TEST(Toolchains, ALinkGoesToALinkerThatReadsItsLtoIr) {
  if (Cuda12Toolkit().empty()) GTEST_SKIP() << "CUBIND_TEST_CUDA12 names no second toolkit";
  // The newer one has no headers, and so is the second choice.
  const TempFolder bare;
  InstallNvrtc(bare / "lib", fs::copy_options::create_symlinks);
  const fs::path linker = FindToolchains(Toolkit())->at(0).nvjitlink;
  fs::create_symlink(fs::canonical(linker), bare / "lib" / linker.filename());
  const TestDaemon daemon({"--toolchain", Cuda12Toolkit(), "--toolchain", bare.path()});
  Connection client(daemon.settings());
  BuildSpec compile = For(Text("__device__ int f() { return 7; }"), "sm_90", v1::FORMAT_LTOIR);
  compile.toolchain.set_pin(bare.path());
  const Blob code(Build(client, compile).output().data());
  const SourceSpec caller = Text("extern __device__ int f();\n" + Storing("f()"));
  BuildSpec link = For(LinkSpec{.fragments = {{"", caller}, {"f", code}}});

  const v1::Result result = Build(client, link);
  const uint64_t links = daemon.stats().links();
  EXPECT_EQ(Build(client, link).origin(), v1::ORIGIN_CACHE);
  EXPECT_EQ(daemon.stats().links(), links);
  link.toolchain.set_pin(bare.path());
  EXPECT_THAT(result, HasCode(Build(client, link).output().data()));
}

TEST(Toolchains, AServerLoadsNoLibraryThatAClientNames) {
  const TestDaemon daemon;
  const TempFolder root;
  BuildSpec spec = For(Text(kSaxpy));
  spec.toolchain.set_library_path(InstallNvrtc(root / "lib", fs::copy_options::create_symlinks));
  Connection client(daemon.settings());
  EXPECT_THAT(client.Build(spec), FailsWith(Code::kFailedPrecondition, "loads no library"));
  EXPECT_THAT(client.Build(WithChoice(root.path(), 0)),
              FailsWith(Code::kFailedPrecondition, "offers no toolchain"));
}

}  // namespace
}  // namespace cubind::test
