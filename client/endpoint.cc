#include "client/endpoint.h"

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace cubind {

std::string Endpoint::Unreachable() const {
  return absl::StrCat("cannot reach the server at ", address.ToString(),
                      ip.empty() || ip == address.host ? "" : " (" + ip + ")");
}

absl::StatusOr<SocketPath> Endpoint::ListeningSocket() const {
  absl::StatusOr<SocketPath> opened = SocketPath::Open(address.path);
  const absl::Status status = opened.ok() ? opened->Probe().status() : opened.status();
  if (!status.ok()) return WithContext(status, Unreachable());
  return opened;
}

}  // namespace cubind
