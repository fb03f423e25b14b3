#include "client/dropin/frames.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <type_traits>

namespace cubind::dropin {
namespace {

// Changes with the format, since an upgrade can put a new shim into a run with an old helper.
constexpr uint32_t kFormat = 0xcb1d0001;

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

// The fields of each message in their order, for reading and writing alike.
bool Fields(Is<Item> auto& item, auto& coder) { return coder(item.name, item.data, item.type); }

bool Fields(Is<Request> auto& request, auto& coder) {
  return coder(request.kind, request.library, request.file_system, request.working_directory,
               request.name, request.text, request.options, request.name_expressions,
               request.items);
}

bool Fields(Is<Reply> auto& reply, auto& coder) {
  return coder(reply.kind, reply.cubin, reply.ptx, reply.ltoir, reply.log, reply.lowered_names);
}

class Writer {
 public:
  bool operator()(const auto&... fields) {
    (Write(fields), ...);
    return true;
  }

  std::string Take() { return std::move(bytes_); }

 private:
  template <typename T>
  requires std::is_scalar_v<T>
  void Write(T number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }

  void Write(const std::string& text) {
    Write(uint64_t{text.size()});
    bytes_ += text;
  }

  void Write(const Item& item) { Fields(item, *this); }

  template <typename T>
  void Write(const std::vector<T>& list) {
    Write(uint64_t{list.size()});
    for (const T& element : list) Write(element);
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool operator()(auto&... fields) { return (Read(fields) && ...); }

  bool at_end() const { return rest_.empty(); }

 private:
  template <typename T>
  requires std::is_scalar_v<T>
  bool Read(T& number) {
    if (rest_.size() < sizeof number) return false;
    std::memcpy(&number, rest_.data(), sizeof number);
    rest_.remove_prefix(sizeof number);
    return true;
  }

  bool Read(std::string& text) {
    uint64_t size = 0;
    if (!Read(size) || size > rest_.size()) return false;
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  bool Read(Item& item) { return Fields(item, *this); }

  template <typename T>
  bool Read(std::vector<T>& list) {
    uint64_t count = 0;
    if (!Read(count)) return false;
    for (; count > 0; --count) {
      if (!Read(list.emplace_back())) return false;
    }
    return true;
  }

  std::string_view rest_;
};

std::string EncodeMessage(const auto& message) {
  Writer writer;
  writer(kFormat);
  Fields(message, writer);
  return writer.Take();
}

template <typename Message>
std::optional<Message> DecodeMessage(std::string_view frame) {
  Reader reader(frame);
  uint32_t format = 0;
  Message message;
  if (!reader(format) || format != kFormat || !Fields(message, reader) || !reader.at_end() ||
      message.kind > Message::Kind::kLast) {
    return std::nullopt;
  }
  return message;
}

// A program's timers and profilers interrupt the wait, but must not prolong it.
bool AwaitReady(int socket, int16_t event, int patience_ms) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(patience_ms);
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd request{socket, event, 0};
    const int ready = poll(&request, 1, static_cast<int>(std::max<int64_t>(left.count(), 0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

// Calls `move(offset)`, a send or receive that does not block, until `size` bytes have moved.
bool Transfer(int socket, int16_t event, size_t size, int patience_ms, auto move) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = move(done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR) ||
               !AwaitReady(socket, event, patience_ms)) {
      return false;
    }
  }
  return true;
}

bool Send(int socket, const void* data, size_t size, int patience_ms) {
  return Transfer(socket, POLLOUT, size, patience_ms, [&](size_t done) {
    return send(socket, static_cast<const char*>(data) + done, size - done,
                MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

bool Receive(int socket, void* data, size_t size, int patience_ms) {
  return Transfer(socket, POLLIN, size, patience_ms, [&](size_t done) {
    return recv(socket, static_cast<char*>(data) + done, size - done, MSG_DONTWAIT);
  });
}

}  // namespace

std::string Encode(const Request& request) { return EncodeMessage(request); }
std::string Encode(const Reply& reply) { return EncodeMessage(reply); }

std::optional<Request> DecodeRequest(std::string_view frame) {
  return DecodeMessage<Request>(frame);
}

std::optional<Reply> DecodeReply(std::string_view frame) { return DecodeMessage<Reply>(frame); }

bool SendFrame(int socket, std::string_view frame, int patience_ms) {
  const uint64_t size = frame.size();
  return size <= kMaxFrameSize && Send(socket, &size, sizeof size, patience_ms) &&
         Send(socket, frame.data(), size, patience_ms);
}

std::optional<std::string> ReceiveFrame(int socket, int patience_ms) {
  uint64_t size = 0;
  if (!Receive(socket, &size, sizeof size, patience_ms) || size > kMaxFrameSize) {
    return std::nullopt;
  }
  std::string frame(size, '\0');
  if (!Receive(socket, frame.data(), size, patience_ms)) return std::nullopt;
  return frame;
}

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

std::string FileSystemView() {
  std::string view;
  for (const char* path : {"/", "/proc/self/ns/mnt"}) {
    struct stat info {};
    stat(path, &info);
    view += std::to_string(info.st_dev) + ':' + std::to_string(info.st_ino) + ' ';
  }
  return view;
}

}  // namespace cubind::dropin
