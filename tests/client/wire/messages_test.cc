#include "client/wire/compiler_messages.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <thread>

#include "base/os/file.h"
#include "base/plain/frame_socket.h"

namespace cubind {
namespace {

constexpr int kPatienceMs = 60'000;

CompilerCall SomeRequest() {
  return {.kind = CompilerCall::Kind::kLink,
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
  EXPECT_EQ(Decode<CompilerCall>(Encode(SomeRequest())), SomeRequest());
  const CompilerReply reply{
      .kind = CompilerReply::Kind::kServed, .cubin = "c", .lowered_names = {{"k<1>", "_Z"}}};
  EXPECT_EQ(Decode<CompilerReply>(Encode(reply)), reply);
}

TEST(Frames, ADamagedFrameIsRefusedOrIsAnotherMessage) {
  const std::string frame = Encode(SomeRequest());
  EXPECT_FALSE(Decode<CompilerCall>(frame + "x"));
  for (size_t i = 0; i < frame.size(); ++i) {
    EXPECT_FALSE(Decode<CompilerCall>(frame.substr(0, i))) << i;
    std::string damaged = frame;
    damaged[i] = static_cast<char>(~damaged[i]);
    const std::optional<CompilerCall> request = Decode<CompilerCall>(damaged);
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

}  // namespace
}  // namespace cubind
