// A client whose files the server cannot see.

#include <filesystem>

#include "absl/strings/match.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

constexpr char kLibraries[] = R"(
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cuda/std/array>
#include <curand_kernel.h>
extern "C" __global__ void sum(float* out) {
  curandStatePhilox4_32_10_t state;
  curand_init(1, threadIdx.x, 0, &state);
  cuda::std::array<float, 1> value = {curand_uniform(&state)};
  __shared__ cub::BlockReduce<float, 128>::TempStorage storage;
  *out = cub::BlockReduce<float, 128>(storage).Sum(value[0]);
})";

class Remote : public ::testing::Test {
 protected:
  void SetUp() override {
    if (FindProgram("unshare").empty() || InNamespace("true").code != 0) {
      GTEST_SKIP() << "this user may make no mount namespace";
    }
  }

  // Runs a script with an empty file system of its own at "private", its working directory.
  Finished InNamespace(const std::string& script, const Words& arguments = {}) const {
    Words words = {
        "unshare", "--mount", "sh", "-ec", "mount -t tmpfs none private; cd private; " + script,
        "sh"};
    if (geteuid() != 0) words.insert(words.begin() + 1, "--map-root-user");
    words.insert(words.end(), arguments.begin(), arguments.end());
    std::filesystem::create_directory(root_ / "private");
    return Execute({words,
                    {{"CUBIND_SERVER", daemon_.network_address()},
                     {"CUBIND_CACHE_DIR", root_ / "cache"},
                     {"CUBIND", CubindProgram()}},
                    root_.path()});
  }

  TempFolder root_;
  TestDaemon daemon_{{"--listen", "tcp://127.0.0.1:0"}};
};

TEST_F(Remote, CubLibcudacxxAndCurandCompileInFewRoundTrips) {
  Words folders;
  for (const std::string& option : ToolkitIncludes()) folders.push_back(option.substr(2));
  if (!std::filesystem::exists(folders.back() + "/curand_kernel.h")) {
    GTEST_SKIP() << "the toolkit has no cuRAND headers";
  }
  root_.Write("k.cu", kLibraries);
  // The toolkit's folders appear under names that exist for the client alone.
  const auto compile = [&](const std::string& options) {
    const v1::Stats before = daemon_.stats();
    const Finished run = InNamespace(
        "cp ../k.cu .; n=0; for folder; do n=$((n + 1)); ln -s \"$folder\" $n; flags=\"$flags "
        "-I$n\"; "
        "done; \"$CUBIND\" compile k.cu $flags --arch sm_90 -o ../k.cubin " +
            options,
        folders);
    EXPECT_EQ(run.code, 0) << run;
    v1::Stats added = daemon_.stats();
    added.set_compiles(added.compiles() - before.compiles());
    added.set_round_trips(added.round_trips() - before.round_trips());
    added.set_uploaded_bytes(added.uploaded_bytes() - before.uploaded_bytes());
    return added;
  };

  const v1::Stats miss = compile("");
  EXPECT_THAT(Contents(root_ / "k.cubin"), HasSubstr(".text.sum"));
  EXPECT_LE(miss.round_trips(), 10U);
  EXPECT_GT(miss.uploaded_bytes(), 5'000'000U);
  const v1::Stats hit = compile("");
  EXPECT_EQ(hit.compiles(), 0U);
  EXPECT_LE(hit.round_trips(), 2U);
  const v1::Stats variant = compile("-DVARIANT");
  EXPECT_EQ(variant.compiles(), 1U);
  EXPECT_EQ(hit.uploaded_bytes() + variant.uploaded_bytes(), 0U);
}

TEST_F(Remote, AFileThatOnlyTheServerHasIsNotFound) {
  const std::string path = root_.Write("private/server.h", "");
  root_.Write("k.cu", "#include \"" + path + "\"\n");
  ASSERT_EQ(Execute(daemon_.Client({"compile", "k.cu", "--arch", "90"}, root_.path())).code, 0);
  const Finished run = InNamespace("\"$CUBIND\" compile ../k.cu --arch 90");
  EXPECT_EQ(run.code, 1);
  EXPECT_THAT(run.err, HasSubstr("cannot open source file \"" + path));
}

TEST_F(Remote, AnIncludeFolderBesideTheServersToolkitCostsNoRoundTrips) {
  root_.Write("inc/cuda/mine.h", "");
  root_.Write("k.cu", "#include <cuda/mine.h>\n#include <cuda/std/type_traits>\n");
  EXPECT_EQ(InNamespace("\"$CUBIND\" compile ../k.cu -I../inc --arch 90").code, 0);
  EXPECT_LE(daemon_.stats().round_trips(), 6U);
}

}  // namespace
}  // namespace cubind::test
