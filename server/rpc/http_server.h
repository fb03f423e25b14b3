#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/net/address.h"
#include "base/os/file.h"

namespace cubind {

// Answers GET and HEAD for probes and Prometheus, one request to a connection. Its port asks for
// no token, so it bounds the memory and time of each connection, and none can hold up another.
// It is ours because in civetweb and cpp-httplib a few idle connections take every thread.
class HttpServer {
 public:
  struct Page {
    std::string status = "200 OK";
    std::string body;
    std::string content_type = "text/plain; charset=utf-8";
  };
  // Called on the server's one thread, with a path that has no query.
  using Handler = std::function<Page(absl::string_view path)>;

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address, Handler handler);
  ~HttpServer();

  // The one that the system chose, if the address had 0.
  int port() const { return port_; }

 private:
  struct Client;

  HttpServer(UniqueFd socket, int port, Handler handler);
  void Serve(const std::stop_token& stop);
  // Returns false once the connection is done with.
  bool Advance(Client& client) const;
  std::string Answer(absl::string_view request) const;

  const UniqueFd socket_;
  const int port_;
  const Handler handler_;
  std::jthread thread_;
};

}  // namespace cubind
