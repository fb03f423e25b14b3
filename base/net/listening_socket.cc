#include "base/net/listening_socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "base/net/host_lookup.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<UniqueFd> ListenOnIp(const std::string& ip, int& port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* info = nullptr;
  if (getaddrinfo(WithoutBrackets(ip).c_str(), absl::StrCat(port).c_str(), &hints, &info) != 0) {
    return absl::InvalidArgumentError(ip + " is not an address");
  }
  const absl::Cleanup free_info = [info] { freeaddrinfo(info); };
  UniqueFd fd(socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto set = [&](int level, int option, int value) {
    return setsockopt(fd.get(), level, option, &value, sizeof value) == 0;
  };
  socklen_t size = info->ai_addrlen;
  char chosen[NI_MAXSERV] = {};
  // Accepted sockets inherit TCP_NODELAY.
  if (!fd.valid() || !set(SOL_SOCKET, SO_REUSEADDR, 1) || !set(IPPROTO_TCP, TCP_NODELAY, 1) ||
      (info->ai_family == AF_INET6 && !set(IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
      bind(fd.get(), info->ai_addr, size) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), info->ai_addr, &size) != 0 ||
      getnameinfo(info->ai_addr, size, nullptr, 0, chosen, sizeof chosen, NI_NUMERICSERV) != 0) {
    if (errno == EADDRINUSE) return absl::UnavailableError("the address is in use");
    const bool is_absent = errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT;
    return ErrnoStatus(is_absent ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
                       ip);
  }
  port = std::stoi(chosen);
  return fd;
}

absl::StatusOr<std::vector<UniqueFd>> ListenOnHost(Address& address) {
  CUBIND_ASSIGN_OR_RETURN(std::vector<std::string> ips,
                          LookUpHost(address.host, absl::Seconds(30)));
  const bool is_wildcard = ips[0] == "0.0.0.0" || ips[0] == "[::]";
  if (is_wildcard) ips = {"[::]", "0.0.0.0"};
  std::vector<UniqueFd> sockets;
  absl::Status absence;
  for (const std::string& ip : ips) {
    absl::StatusOr<UniqueFd> socket = ListenOnIp(ip, address.port);
    if (absl::IsNotFound(socket.status())) {
      absence = socket.status();
      continue;
    }
    CUBIND_RETURN_IF_ERROR(socket.status());
    sockets.push_back(*std::move(socket));
    if (is_wildcard) break;
  }
  if (sockets.empty()) return absence;
  return sockets;
}

}  // namespace cubind
