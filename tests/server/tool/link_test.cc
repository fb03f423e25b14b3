#include <filesystem>

#include "absl/strings/match.h"
#include "tests/server/fragments.h"

namespace cubind::test {
namespace {

using Code = absl::StatusCode;

class Link : public ::testing::Test {
 protected:
  TestDaemon daemon_;
  Connection client_{daemon_.settings()};
  const std::string caller_ = Relocatable(kCaller).cubin;
};

TEST_F(Link, EveryKindOfInputGivesWhatNvJitLinkGives) {
  for (const auto& [name, op] : EveryKindOfFragment()) {
    Words options = {"-arch=sm_90"};
    if (absl::StrContains(name, "lto")) options.emplace_back("-lto");
    const std::string direct = LinkDirectly({caller_, op}, options).cubin;
    EXPECT_THAT(Build(client_, For(LinkOf({caller_, op}))), HasCode(direct)) << name;
    const v1::Result hit = Build(client_, For(LinkOf({caller_, op})));
    EXPECT_EQ(hit.origin(), v1::ORIGIN_CACHE);
    EXPECT_THAT(hit, HasCode(direct)) << name;
  }
}

TEST_F(Link, LtoGivesTheCubinAndPtxOfNvJitLink) {
  const Words inputs = {LtoIr(kCaller),
                        LinksPrebuilt() ? Prebuilt("twice.lto.fatbin") : LtoIr(kTwice)};
  EXPECT_THAT(Build(client_, For(LinkOf(inputs))),
              HasCode(LinkDirectly(inputs, {"-arch=sm_90", "-lto"}).cubin));
  EXPECT_THAT(Build(client_, For(LinkOf(inputs), "sm_90", v1::FORMAT_PTX)),
              HasCode(LinkDirectly(inputs, {"-arch=sm_90", "-lto", "-ptx"}).ptx));
}

TEST_F(Link, ANewSourceBesideAKnownOneCostsOneCompileAndOneLink) {
  LinkSpec link{
      .fragments = {{"", Text(kCaller, {}, "apply.cu")}, {"", Text(kTwice, {}, "op.cu")}}};
  ASSERT_TRUE(Build(client_, For(link)).succeeded());
  link.fragments[1].content = Text("extern \"C\" __device__ float op(float x) { return -x; }");
  const v1::Result result = Build(client_, For(link, "sm_90", v1::FORMAT_PTX));
  EXPECT_THAT(result.output().data(), AllOf(HasSubstr("neg.f32"), Not(HasSubstr("call"))));
  EXPECT_EQ(daemon_.stats().compiles(), 3U);
  EXPECT_EQ(daemon_.stats().links(), 2U);
}

TEST_F(Link, WithoutLtoSourcesBecomeRelocatableCubins) {
  const LinkSpec link{.fragments = {{"", Text(kCaller)}, {"", Text(kTwice)}}, .lto = v1::LTO_OFF};
  EXPECT_THAT(Build(client_, For(link)),
              HasCode(LinkDirectly({caller_, Relocatable(kTwice).cubin}, {"-arch=sm_90"}).cubin));
}

TEST_F(Link, OrderOptionsAndTargetAreInTheKeyButNamesAreNot) {
  const std::string caller = Relocatable(kCaller).ptx;
  const std::string op = Relocatable(kTwice).ptx;
  for (const BuildSpec& spec :
       {For(LinkOf({caller, op})), For(LinkOf({op, caller})), For(LinkOf({caller, op}, {"-O0"})),
        For(LinkOf({caller, op}), "sm_90a")}) {
    EXPECT_EQ(Build(client_, spec).origin(), v1::ORIGIN_COMPILED);
  }
  LinkSpec renamed = LinkOf({caller, op});
  renamed.fragments[0].name = "other";
  EXPECT_EQ(Build(client_, For(renamed)).origin(), v1::ORIGIN_CACHE);
  EXPECT_EQ(daemon_.stats().uploaded_bytes(), caller.size() + op.size());
}

TEST_F(Link, TheDeviceRuntimeLinks) {
  std::string library = Toolkit() + "/lib64/libcudadevrt.a";
  if (!std::filesystem::exists(library)) library = Toolkit() + "/lib/libcudadevrt.a";
  if (!std::filesystem::exists(library)) GTEST_SKIP() << "the toolkit has no libcudadevrt.a";
  LinkSpec link{.fragments = {{"", Text("__global__ void child() {}\n"
                                        "__global__ void parent() { child<<<1, 1>>>(); }")}}};
  EXPECT_THAT(Build(client_, For(link)), FailsInCode("__cudaCDP2"));
  link.fragments.push_back({library, Blob(Contents(library))});
  const v1::Result result = Build(client_, For(link));
  EXPECT_TRUE(result.succeeded()) << result.log();
}

TEST_F(Link, AnErrorNamesTheSymbolOrTheFragment) {
  EXPECT_THAT(Build(client_, For(LinkOf({caller_}))), FailsInCode("'op' in 'input1'"));
  EXPECT_THAT(Build(client_, For(LinkOf({LtoIr(kCaller)}))), FailsInCode("op"));
  EXPECT_THAT(Build(client_, For(LinkOf({LtoIr(kCaller), Prebuilt("twice.fatbin")}), "sm_80")),
              FailsInCode("fragment 2 (input2) was built for sm_90 and cannot link for sm_80"));
  const LinkSpec bad_source{
      .fragments = {{"", Text(kCaller)}, {"", Text("oops", {}, "dir/op.cu")}}};
  EXPECT_THAT(Build(client_, For(bad_source)), FailsInCode("dir/op.cu(1): error"));
  EXPECT_THAT(client_.Build(For(LinkOf({caller_}, {"-nonsense"}))),
              FailsWith(Code::kInvalidArgument, "-nonsense"));
}

TEST_F(Link, WhatNvJitLinkWronglyCallsASuccessIsAnError) {
  const DirectResult op = Relocatable(kTwice);
  const DirectResult other = Relocatable("extern \"C\" __device__ float op(float x) { return x; }");
  EXPECT_THAT(Build(client_, For(LinkOf({caller_, op.cubin, other.cubin}))), FailsInCode("'op'"));
  EXPECT_THAT(Build(client_, For(LinkOf({caller_, op.ptx, other.ptx}))), FailsInCode("'op'"));
  EXPECT_THAT(Build(client_, For(LinkOf({op.cubin, Directly(Text(kSaxpy)).cubin}))),
              FailsInCode("fragment 2 (input2) is not relocatable"));
  EXPECT_THAT(client_.Build(For(LinkSpec())), FailsWith(Code::kInvalidArgument, "at least one"));
  EXPECT_EQ(daemon_.stats().entries(), 0U);
}

TEST_F(Link, AFragmentCutShortIsNeverLinked) {
  for (const auto& [name, op] : EveryKindOfFragment()) {
    const auto result = client_.Build(For(LinkOf({caller_, op.substr(0, op.size() * 2 / 3)})));
    ASSERT_FALSE(result.ok() && result->at(0).succeeded()) << name;
    EXPECT_THAT(result.ok() ? result->at(0).log() : result.status().ToString(),
                ::testing::AnyOf(HasSubstr("input2"), HasSubstr("'op'")))
        << name;
  }
}

}  // namespace
}  // namespace cubind::test
