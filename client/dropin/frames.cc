#include "client/dropin/frames.h"

#include <unistd.h>

#include <cstddef>

#include "base/plain/coder.h"

namespace cubind::dropin {

// The fields of each message in their order, for reading and writing alike.
bool Fields(Is<Item> auto& item, auto& coder) { return coder(item.name, item.data, item.type); }

bool Fields(Is<Request> auto& request, auto& coder) {
  return coder(request.kind, request.library, request.file_system, request.working_directory,
               request.name, request.text, request.options, request.name_expressions, request.items,
               request.receipts, request.utc_offset_seconds);
}

bool Fields(Is<Reply> auto& reply, auto& coder) {
  return coder(reply.kind, reply.status, reply.cubin, reply.ptx, reply.ltoir, reply.log,
               reply.lowered_names, reply.receipt);
}

namespace {

// Changes with the format, since an upgrade can put a new shim into a run with an old helper.
constexpr uint32_t kFormat = 0xcb1d0004;

template <typename Message>
std::optional<Message> DecodeMessage(std::string_view frame) {
  uint32_t format = 0;
  Message message;
  if (!DecodeFields(frame, format, message) || format != kFormat ||
      message.kind > Message::Kind::kLast) {
    return std::nullopt;
  }
  return message;
}

}  // namespace

std::string Encode(const Request& request) { return EncodeFields(kFormat, request); }
std::string Encode(const Reply& reply) { return EncodeFields(kFormat, reply); }

std::optional<Request> DecodeRequest(std::string_view frame) {
  return DecodeMessage<Request>(frame);
}

std::optional<Reply> DecodeReply(std::string_view frame) { return DecodeMessage<Reply>(frame); }

SocketAddress::SocketAddress(std::string_view name) {
  address.sun_family = AF_UNIX;
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
}

std::optional<pid_t> PeerOfSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) {
    return std::nullopt;
  }
  return peer.pid;
}

}  // namespace cubind::dropin
