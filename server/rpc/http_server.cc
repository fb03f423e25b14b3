#include "server/rpc/http_server.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <deque>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/net/host_lookup.h"
#include "base/net/listening_socket.h"
#include "base/status.h"
#include "server/rpc/acceptor.h"

namespace cubind {
namespace {

constexpr size_t kMaxRequestSize = 16 << 10;
constexpr absl::Duration kClientLifetime = absl::Seconds(10);
constexpr int kHttpPollPeriodMs = 1'000;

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
  const absl::StatusOr<std::vector<std::string>> ips =
      LookUpHost(address.host == "localhost" ? "127.0.0.1" : address.host, kClientLifetime);
  if (!ips.ok()) return absl::InvalidArgumentError(WithContext(ips.status(), failure).message());
  int port = address.port;
  absl::StatusOr<UniqueFd> socket = ListenOnIp(ips->front(), port);
  if (!socket.ok()) return WithContext(socket.status(), failure);
  return std::unique_ptr<HttpServer>(new HttpServer(*std::move(socket), port, std::move(handler)));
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
  // From the reserve, so that a probe is answered while gRPC's clients have all the rest.
  const size_t max_clients = ReservedDescriptors() / 4;
  std::deque<Client> clients;
  while (!stop.stop_requested()) {
    std::vector<pollfd> events;
    for (const Client& client : clients) {
      events.push_back(
          {client.socket.get(), client.unsent.empty() ? short{POLLIN} : short{POLLOUT}});
    }
    events.push_back({socket_.get(), POLLIN});
    poll(events.data(), events.size(), kHttpPollPeriodMs);
    for (size_t i = 0; i < clients.size(); ++i) {
      if (events[i].revents != 0 && !Advance(clients[i]))
        clients[i].deadline = absl::InfinitePast();
    }
    std::erase_if(clients,
                  [now = absl::Now()](const Client& client) { return client.deadline < now; });
    if (events.back().revents == 0) continue;
    UniqueFd accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (accepted.valid()) {
      if (clients.size() == max_clients) clients.pop_front();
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
