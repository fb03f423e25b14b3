#include "base/net/socket_path.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace cubind {
namespace {

UniqueFd NewSocket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

sockaddr_un AddressOf(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

}  // namespace

absl::StatusOr<SocketPath> SocketPath::Open(const std::string& path) {
  SocketPath result;
  const std::string folder = absl::StrCat(FolderOf(path), ".");
  result.folder_ = UniqueFd(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!result.folder_.valid()) {
    return ErrnoStatus(absl::StatusCode::kUnavailable,
                       absl::StrCat("cannot open the folder ", FolderOf(path)));
  }
  result.short_path_ = absl::StrCat(PathOfDescriptor(result.folder_.get()), "/", FileNameOf(path));
  if (result.short_path_.size() >= sizeof(sockaddr_un::sun_path)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the socket name '", FileNameOf(path), "' is too long"));
  }
  return result;
}

std::string SocketPath::GrpcTarget() const {
  return absl::StrCat("unix:",
                      absl::StrReplaceAll(short_path_, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}}));
}

absl::StatusOr<ucred> SocketPath::Probe() const {
  const absl::StatusOr<std::pair<UniqueFd, ucred>> connection = Connect();
  if (connection.ok()) return connection->second;
  if (struct stat info{};
      absl::IsResourceExhausted(connection.status()) && stat(short_path_.c_str(), &info) == 0) {
    return ucred{0, info.st_uid, info.st_gid};
  }
  return absl::UnavailableError(connection.status().message());
}

absl::StatusOr<std::pair<UniqueFd, ucred>> SocketPath::Connect() const {
  UniqueFd fd = NewSocket();
  const sockaddr_un address = AddressOf(short_path_);
  ucred listener{};
  socklen_t size = sizeof listener;
  if (fd.valid() &&
      connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &listener, &size) == 0) {
    return std::pair(std::move(fd), listener);
  }
  // EAGAIN is a listener whose backlog is full.
  return ErrnoStatus(
      errno == EAGAIN ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kUnavailable,
      "cannot connect");
}

absl::StatusOr<UniqueFd> SocketPath::Listen() const {
  unlink(short_path_.c_str());
  UniqueFd fd = NewSocket();
  const sockaddr_un address = AddressOf(short_path_);
  if (fd.valid() &&
      bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      listen(fd.get(), SOMAXCONN) == 0) {
    return fd;
  }
  return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot make the socket");
}

bool IsListening(const std::string& path) {
  const absl::StatusOr<SocketPath> socket = SocketPath::Open(path);
  return socket.ok() && socket->Probe().ok();
}

}  // namespace cubind
