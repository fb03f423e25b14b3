#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/plain/frame_socket.h"
#include "client/library/order.h"
#include "cubind/client.h"
#include "cubind/error.h"

// What libcubind.so and cubind-relay say to each other. It is no contract, but see kRelayVersion.
//
// The relay starts with one socket as its standard input and error. It writes a NUL there when it
// is ready, or else why it is not, and ends when that socket does. Each byte that it receives there
// brings another socket. On that come a RelayGreeting and then any number of requests, each of
// which is answered by a RelayReply. A request is an Order, a Work and a list of LabelledBytes.
namespace cubind {

inline constexpr char kRelayPath[] = "libexec/cubind/cubind-relay";
// Its argument. It changes with the format, since PATH can lead to the relay of another release.
inline constexpr char kRelayVersion[] = "3";

struct RelayGreeting {
  // The sockets of one Client share a connection to the server.
  uint64_t client = 0;
  // With the variables' values filled in.
  ClientOptions options;
};

// The bytes of a Content that has a label.
struct LabelledBytes {
  std::string_view label;
  std::string_view data;
};

struct RelayReply {
  // The request is to be sent again, with all of its LabelledBytes.
  bool lacks_bytes = false;
  // Without an error, there is a result for each target.
  std::string error;
  ErrorCode code = ErrorCode::kInternal;
  // The service is there, and cannot take this one request.
  bool is_declined = false;
  std::vector<Built> results;
  // Lines for standard error, which the relay does not have.
  std::string notices;
};

bool Fields(Is<RelayGreeting> auto& greeting, auto& coder) {
  auto& options = greeting.options;
  return coder(greeting.client, options.server, options.token, options.server_ca,
               options.client_cert, options.client_key, options.fallback, options.toolchain,
               options.keep_paths, options.allow_paths);
}

bool Fields(Is<LabelledBytes> auto& bytes, auto& coder) { return coder(bytes.label, bytes.data); }

bool Fields(Is<RelayReply> auto& reply, auto& coder) {
  return coder(reply.lacks_bytes, reply.error, reply.code, reply.is_declined, reply.results,
               reply.notices);
}

// Large code follows the reply in a frame of its own, which spares each side a copy.
inline constexpr size_t kLargestCodeInReply = 32 << 10;

inline bool SendReply(int socket, RelayReply reply) {
  std::vector<std::string> large;
  for (Built& built : reply.results) {
    built.data_follows = built.data.size() > kLargestCodeInReply;
    if (built.data_follows) large.push_back(std::exchange(built.data, ""));
  }
  const auto send = [&](const std::string& frame) {
    return SendFrame(socket, frame, kEndlessPatience);
  };
  return send(EncodeFields(reply)) && std::ranges::all_of(large, send);
}

// Nothing if the relay has ended.
inline std::optional<RelayReply> ReceiveReply(int socket) {
  std::optional<std::string> frame = ReceiveFrame(socket, kEndlessPatience);
  RelayReply reply;
  if (!frame || !DecodeFields(*frame, reply)) return std::nullopt;
  for (Built& built : reply.results) {
    if (!built.data_follows) continue;
    frame = ReceiveFrame(socket, kEndlessPatience);
    if (!frame) return std::nullopt;
    built.data = *std::move(frame);
  }
  return reply;
}

// One byte with room for a descriptor, for sendmsg and recvmsg.
struct SocketParcel {
  SocketParcel() = default;
  SocketParcel(const SocketParcel&) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace cubind
