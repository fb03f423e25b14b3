// Headers that travel in the program, here those of headers/, and the standard ones.

#include "test_fragments.h"
#include "tests/client/guest/library/fixture.h"
#include "tests/support/daemon.h"

namespace cubind {
namespace {

using testing::HasSubstr;

using EmbeddedHeadersTest = LibraryTest;

Source Including(const std::string& lines, const std::string& value = "A") {
  return Source("k.cu", lines + "\n__global__ void k(int* out) { *out = " + value + "; }")
      .IncludeFolder(sample::Headers());
}

TEST_P(EitherWayTest, EmbeddedHeadersIncludeEachOtherAsOnADisk) {
  const Client client;
  const Source source = Including("#include <mylib/a.cuh>\n#include \"mylib/b.cuh\"");
  EXPECT_THAT(PtxOf(client, source), HasSubstr("7230"));
  EXPECT_EQ(Client().Compile(source, "sm_90", Format::kPtx).origin(),
            GetParam() ? Origin::kInProcess : Origin::kCache);
  EXPECT_THAT(PtxOf(client, Link({source})), HasSubstr("7230"));
  EXPECT_THAT(PtxOf(client, Source(source).Option("-lineinfo")), HasSubstr("7230"));
}

TEST_P(EitherWayTest, WhatADiskWouldLackIsMissing) {
  const Client client;
  for (const std::string name : {"mylib/notes.txt", "mylib/absent/../a.cuh", "mylib/a.cuh/../b.cuh",
                                 "../mylib/a.cuh", "a.cuh"}) {
    EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "cannot open source file \"" + name,
                       [&] { PtxOf(client, Including("#include <" + name + ">", "1")); }));
  }
  EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "/embedded:sample::Headers/mylib/wrong.cuh(1)",
                     [&] { PtxOf(client, Including("#include <mylib/wrong.cuh>")); }));
}

TEST_P(EitherWayTest, FoldersAreSearchedInTheirOrder) {
  Write("mine/mylib/a.cuh", "#define A 7001");
  const Source plain("k.cu", "#include <mylib/a.cuh>\n__global__ void k(int* out) { *out = A; }");
  const Client client;
  EXPECT_THAT(PtxOf(client, Source(plain).IncludeFolder("mine").IncludeFolder(sample::Headers())),
              HasSubstr("7001"));
  EXPECT_THAT(PtxOf(client, Source(plain).IncludeFolder(sample::Headers()).IncludeFolder("mine")),
              HasSubstr("7230"));
}

TEST_F(EmbeddedHeadersTest, ANamedServerIsGivenThemToo) {
  const test::TestDaemon server;
  const Source source = Including("#define NAME <mylib/a.cuh>\n#include NAME");
  EXPECT_THAT(PtxOf(Client({.server = server.address()}), source), HasSubstr("7230"));
}

TEST_P(EitherWayTest, TwoFoldersOfOneNameAndADamagedOneAreRefused) {
  EmbeddedHeaders other = sample::Headers();
  other.digest[0] ^= 1;
  other.size -= 1;
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  EXPECT_TRUE(Throws(kInvalid, "sample::Headers", [&] { Including("").IncludeFolder(other); }));
  EXPECT_TRUE(
      Throws(kInvalid, "damaged", [&] { PtxOf({}, Source("k.cu", "").IncludeFolder(other)); }));
}

constexpr char kSharedCode[] = R"(
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <algorithm>
#include <array>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

static_assert(std::is_same<std::uint8_t, uint8_t>::value && sizeof(std::size_t) == 8, "");
static_assert(std::numeric_limits<std::int32_t>::max() == INT_MAX && INT32_MIN < 0, "");
static_assert(FLT_MAX == std::numeric_limits<float>::max() && DBL_MIN == std::numeric_limits<double>::min(), "");
static_assert(INFINITY > FLT_MAX && HUGE_VAL > DBL_MAX && 1 + FLT_EPSILON > 1, "");

__global__ void k(float* values, std::ptrdiff_t i) {
  assert(i >= 0);
  std::array<float, 2> pair = {std::sqrt(values[i]), std::fabs(values[0])};
  auto moved = std::move(pair);
  for (float x : std::initializer_list<float>{moved[0], moved[1], NAN}) {
    values[i] += std::isfinite(x) ? std::get<0>(std::make_tuple(sinf(x), 1)) * M_PI : 7007;
  }
  values[1] = std::clamp(std::max(values[2], values[3]), 0.0f, std::min(values[4], 1.0f));
  values[5] = std::fma(std::floor(values[5]), std::erf(values[6]), std::fmodf(values[7], 2));
  values[6] = std::pow(values[6], 2) + std::sqrt(i) + std::abs(i);
  std::memcpy(values + 8, values, 16);
  std::printf("%f", std::forward<float>(values[i]));
})";

TEST_F(EmbeddedHeadersTest, TheStandardHeadersWorkOnRequest) {
  const Source source("k.cu", kSharedCode);
  EXPECT_TRUE(Throws(ErrorCode::kBuildFailed, "assert.h", [&] { PtxOf({}, source); }));
  for (const std::string& toolkit : {test::Toolkit(), test::Cuda12Toolkit()}) {
    EXPECT_THAT(PtxOf(Client({.toolchain = toolkit}), Source(source).StandardHeaders()),
                HasSubstr("sqrt.rn.f32"));
  }
}

TEST_F(EmbeddedHeadersTest, TheToolkitsOwnHeadersWorkBesideTheStandardOnes) {
  const Source source = Source("k.cu", R"(
      #include <cmath>
      #include <type_traits>
      #include <cuda_fp16.h>
      #include <cooperative_groups.h>
      #include <cub/warp/warp_reduce.cuh>
      __global__ void k(float* x) {
        __shared__ cub::WarpReduce<float>::TempStorage storage;
        *x = cub::WarpReduce<float>(storage).Sum(std::exp(x[threadIdx.x]));
      })")
                            .StandardHeaders();
  EXPECT_THAT(PtxOf({}, source), HasSubstr("shfl"));
}

}  // namespace
}  // namespace cubind
