#include "server/http_server.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <deque>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/host_lookup.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kMaxClients = 256;
constexpr size_t kMaxRequestSize = 16 << 10;
constexpr absl::Duration kClientLifetime = absl::Seconds(10);
constexpr int kPollPeriodMs = 1'000;

}  // namespace

struct HttpServer::Client {
  UniqueFd socket;
  absl::Time deadline = absl::Now() + kClientLifetime;
  std::string request;
  std::string unsent;
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address,
                                                              Handler handler) {
  const std::string failure = "--http: cannot listen on " + address.HostAndPort();
  // Probes and scrapers try 127.0.0.1 for a name that also has ::1.
  const addrinfo hints{.ai_family = address.host == "localhost" ? AF_INET : AF_UNSPEC,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* info = nullptr;
  if (const int error = getaddrinfo(WithoutBrackets(address.host).c_str(),
                                    absl::StrCat(address.port).c_str(), &hints, &info)) {
    return absl::InvalidArgumentError(absl::StrCat(failure, ": ", gai_strerror(error)));
  }
  const absl::Cleanup free_info = [info] { freeaddrinfo(info); };
  UniqueFd fd(socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  socklen_t size = info->ai_addrlen;
  char port[NI_MAXSERV] = {};
  if (!fd.valid() || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(fd.get(), info->ai_addr, size) != 0 || listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), info->ai_addr, &size) != 0 ||
      getnameinfo(info->ai_addr, size, nullptr, 0, port, sizeof port, NI_NUMERICSERV) != 0) {
    return ErrnoStatus(absl::StatusCode::kUnavailable, failure);
  }
  return std::unique_ptr<HttpServer>(
      new HttpServer(std::move(fd), std::stoi(port), std::move(handler)));
}

HttpServer::HttpServer(UniqueFd socket, int port, Handler handler)
    : socket_(std::move(socket)),
      port_(port),
      handler_(std::move(handler)),
      thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

HttpServer::~HttpServer() {
  thread_.request_stop();
  // This ends the thread's poll.
  shutdown(socket_.get(), SHUT_RDWR);
}

void HttpServer::Serve(const std::stop_token& stop) {
  std::deque<Client> clients;
  while (!stop.stop_requested()) {
    std::vector<pollfd> events;
    for (const Client& client : clients) {
      events.push_back(
          {client.socket.get(), client.unsent.empty() ? short{POLLIN} : short{POLLOUT}});
    }
    events.push_back({socket_.get(), POLLIN});
    poll(events.data(), events.size(), kPollPeriodMs);
    for (size_t i = 0; i < clients.size(); ++i) {
      if (events[i].revents != 0 && !Advance(clients[i]))
        clients[i].deadline = absl::InfinitePast();
    }
    std::erase_if(clients,
                  [now = absl::Now()](const Client& client) { return client.deadline < now; });
    if (events.back().revents == 0) continue;
    UniqueFd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (accepted.valid()) {
      if (clients.size() == kMaxClients) clients.pop_front();
      clients.push_back({std::move(accepted)});
    } else if (errno == EMFILE || errno == ENFILE) {
      absl::SleepFor(absl::Milliseconds(100));
    }
  }
}

bool HttpServer::Advance(Client& client) const {
  if (client.unsent.empty()) {
    char buffer[4096];
    const ssize_t count = recv(client.socket.get(), buffer, sizeof buffer, 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    client.request.append(buffer, count);
    if (!absl::StrContains(client.request, "\n\r\n") &&
        !absl::StrContains(client.request, "\n\n")) {
      return client.request.size() < kMaxRequestSize;
    }
    client.unsent = Answer(client.request);
  }
  const ssize_t count =
      send(client.socket.get(), client.unsent.data(), client.unsent.size(), MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN;
  client.unsent.erase(0, count);
  return !client.unsent.empty();
}

std::string HttpServer::Answer(absl::string_view request) const {
  const std::vector<absl::string_view> words =
      absl::StrSplit(request.substr(0, request.find_first_of("\r\n")), ' ');
  Page page{"400 Bad Request", "this is an HTTP/1 server\n"};
  if (words.size() == 3 && absl::StartsWith(words[2], "HTTP/1.")) {
    page = words[0] == "GET" || words[0] == "HEAD"
               ? handler_(words[1].substr(0, words[1].find('?')))
               : Page{"405 Method Not Allowed", "only GET and HEAD are served\n"};
  }
  return absl::StrCat("HTTP/1.1 ", page.status, "\r\nContent-Type: ", page.content_type,
                      "\r\nContent-Length: ", page.body.size(),
                      "\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
                      words[0] == "HEAD" ? "" : page.body);
}

}  // namespace cubind
