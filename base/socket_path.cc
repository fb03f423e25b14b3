#include "base/socket_path.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

#include "absl/strings/str_replace.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<SocketPath> SocketPath::Open(const std::string& path) {
  SocketPath result;
  const std::string folder = absl::StrCat(FolderOf(path), ".");
  result.folder_ = UniqueFd(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!result.folder_.valid()) {
    return ErrnoStatus(absl::StatusCode::kUnavailable,
                       absl::StrCat("cannot open the folder ", FolderOf(path)));
  }
  result.short_path_ = absl::StrCat("/proc/self/fd/", result.folder_.get(), "/", FileNameOf(path));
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

absl::Status SocketPath::Probe() const {
  const UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  short_path_.copy(address.sun_path, sizeof address.sun_path - 1);
  // EAGAIN is a listener whose backlog is full.
  if (connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    return absl::OkStatus();
  }
  return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot connect");
}

bool IsListening(const std::string& path) {
  const absl::StatusOr<SocketPath> socket = SocketPath::Open(path);
  return socket.ok() && socket->Probe().ok();
}

}  // namespace cubind
