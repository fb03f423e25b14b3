#include "client/dropin/frames.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/os/file.h"
#include "client/dropin/helper/same_code.h"
#include "tests/support/direct.h"

namespace cubind::dropin {
namespace {

constexpr int kPatienceMs = 60'000;

Request SomeRequest() {
  return {.kind = Request::Kind::kLink,
          .library = "/lib/libnvJitLink.so",
          .text = std::string("a\0\xff", 3),
          .options = {"-lto", ""},
          .items = {{"name", "data", 3}, {}}};
}

std::pair<UniqueFd, UniqueFd> SocketPair() {
  int ends[2] = {};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

TEST(Frames, MessagesSurviveEncoding) {
  EXPECT_EQ(DecodeRequest(Encode(SomeRequest())), SomeRequest());
  const Reply reply{.kind = Reply::Kind::kServed, .cubin = "c", .lowered_names = {{"k<1>", "_Z"}}};
  EXPECT_EQ(DecodeReply(Encode(reply)), reply);
}

TEST(Frames, ADamagedFrameIsRefusedOrIsAnotherMessage) {
  const std::string frame = Encode(SomeRequest());
  EXPECT_FALSE(DecodeRequest(frame + "x"));
  for (size_t i = 0; i < frame.size(); ++i) {
    EXPECT_FALSE(DecodeRequest(frame.substr(0, i))) << i;
    std::string damaged = frame;
    damaged[i] = static_cast<char>(~damaged[i]);
    const std::optional<Request> request = DecodeRequest(damaged);
    EXPECT_TRUE(!request || Encode(*request) == damaged) << i;
  }
}

TEST(Frames, AFrameLargerThanTheSocketsBufferArrivesWhole) {
  const auto ends = SocketPair();
  const std::string frame(8 << 20, 'x');
  const std::jthread sender([&] { EXPECT_TRUE(SendFrame(ends.first.get(), frame, kPatienceMs)); });
  EXPECT_TRUE(ReceiveFrame(ends.second.get(), kPatienceMs) == frame);
}

TEST(Frames, ASilentAbsurdOrVanishedPeerIsAFailure) {
  auto [near, far] = SocketPair();
  EXPECT_FALSE(ReceiveFrame(near.get(), 1));
  ASSERT_TRUE(WriteAll(far.get(), std::string(8, '\xff')));
  EXPECT_FALSE(ReceiveFrame(near.get(), kPatienceMs));
  far = UniqueFd();
  EXPECT_FALSE(ReceiveFrame(near.get(), kPatienceMs));
  EXPECT_FALSE(SendFrame(near.get(), "frame", kPatienceMs));
}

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
}  // namespace cubind::dropin
