#include "base/net/host_lookup.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <future>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/os/thread.h"

namespace cubind {
namespace {

using Found = absl::StatusOr<std::vector<std::string>>;

absl::Status Failure(const std::string& host, absl::string_view why) {
  return absl::UnavailableError(absl::StrCat("cannot look up ", host, ": ", why));
}

Found AskResolver(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(WithoutBrackets(host).c_str(), nullptr, &hints, &first)) {
    return Failure(host, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* info = first; info != nullptr; info = info->ai_next) {
    char text[NI_MAXHOST];
    if (getnameinfo(info->ai_addr, info->ai_addrlen, text, sizeof text, nullptr, 0,
                    NI_NUMERICHOST) != 0) {
      continue;
    }
    std::string address = info->ai_family == AF_INET6 ? absl::StrCat("[", text, "]") : text;
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(std::move(address));
  }
  if (addresses.empty()) return Failure(host, "it has no address");
  return addresses;
}

}  // namespace

Found LookUpHost(const std::string& host, absl::Duration timeout) {
  if (IsIpAddress(host)) return AskResolver(host);
  // The system's resolver takes no deadline, so its thread may be left behind.
  std::packaged_task<Found()> task([host] { return AskResolver(host); });
  std::future<Found> found = task.get_future();
  if (const absl::Status started = StartDetachedThread(std::move(task)); !started.ok()) {
    return Failure(host, started.message());
  }
  if (found.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::ready) {
    return found.get();
  }
  return Failure(host, "the name server does not answer");
}

std::string WithoutBrackets(const std::string& host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

bool IsIpAddress(const std::string& host) {
  in6_addr ip{};
  return inet_pton(AF_INET, host.c_str(), &ip) == 1 ||
         inet_pton(AF_INET6, WithoutBrackets(host).c_str(), &ip) == 1;
}

}  // namespace cubind
