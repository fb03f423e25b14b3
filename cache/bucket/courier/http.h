#pragma once

#include <aws/http/connection_manager.h>
#include <aws/http/proxy.h>
#include <aws/http/request_response.h>
#include <aws/io/stream.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "cache/bucket/courier/aws.h"
#include "cache/bucket/courier/endpoint.h"

struct aws_tls_ctx;

namespace cubind::courier {

class HttpRequest {
 public:
  // `path` follows that of the endpoint. `body` must outlive this.
  HttpRequest(std::string_view method, const Endpoint& endpoint, const std::string& path,
              std::string_view body);
  HttpRequest(const HttpRequest&) = delete;

  void AddHeader(std::string_view name, std::string_view value);

  const Endpoint& endpoint() const { return endpoint_; }
  aws_http_message* message() const { return message_.get(); }
  uint64_t bytes_sent() const { return position_; }

 private:
  const Endpoint endpoint_;
  const std::string_view body_;
  std::atomic<size_t> position_ = 0;
  // The library's own stream over memory does not tell how far it has come.
  aws_input_stream stream_{};
  Owned<aws_http_message, aws_http_message_release> message_;
};

struct HttpResponse {
  // The text of the body's first XML element of that name, or "".
  std::string Element(const std::string& name) const;
  // S3's or STS's code for an error. The rest of such a body may quote the credentials.
  std::string ErrorCode() const;

  // 0 if there is no whole response, and then `failure` says why.
  int status = 0;
  std::string failure;
  // By their names in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
};

// Connections that are kept open, with TLS and the proxy that the variables name. Thread-safe. It
// lives as long as the process.
class Http {
 public:
  // Hears now and then how many bytes have moved, and returns false to give the request up.
  using Watch = std::function<bool(uint64_t bytes)>;

  // `authorities` is a file that takes the place of the system's, or "".
  explicit Http(std::string authorities);

  // Throws Unusable if the peer cannot be trusted.
  HttpResponse Send(const HttpRequest& request, const Watch& watch);

  aws_client_bootstrap* bootstrap() const { return bootstrap_; }
  // Reading the authorities takes a while, so it waits for this. Throws Unusable.
  aws_tls_ctx* tls();
  proxy_env_var_settings* proxy() { return &proxy_; }

 private:
  aws_http_connection_manager* PoolFor(const Endpoint& endpoint);

  const std::string authorities_;
  std::mutex tls_mutex_;
  aws_client_bootstrap* bootstrap_ = nullptr;
  aws_tls_ctx* tls_ = nullptr;
  proxy_env_var_settings proxy_{.env_var_type = AWS_HPEV_ENABLE};
  std::atomic<int> failed_handshakes_ = 0;
  std::mutex mutex_;
  std::map<std::string, aws_http_connection_manager*> pools_;
};

}  // namespace cubind::courier
