#include "cache/bucket/courier/http.h"

#include <aws/http/connection.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <aws/io/socket.h>
#include <aws/io/tls_channel_handler.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <future>

#include "base/plain/frame_socket.h"

namespace cubind::courier {
namespace {

constexpr size_t kMaxConnections = 96;
constexpr uint32_t kConnectTimeoutMs = 5'000;
// S3 closes a connection that has been idle for 20 s.
constexpr uint64_t kMaxIdleMs = 15'000;
constexpr std::chrono::milliseconds kWatchPeriod{50};
// It must fit into a frame.
constexpr uint64_t kMaxBodySize = kMaxFrameSize - (uint64_t{1} << 20);

// What the library's thread fills in for one request.
struct Exchange {
  static Exchange& Of(void* data) { return *static_cast<Exchange*>(data); }

  HttpResponse response;
  std::atomic<uint64_t> received = 0;
  // Written last, and so it also hands `response` over. 0 if the exchange failed.
  std::atomic<int> status = 0;
  std::promise<void> released;
};

aws_http_make_request_options OptionsFor(const HttpRequest& request, Exchange& exchange) {
  aws_http_make_request_options options{
      .self_size = sizeof options, .request = request.message(), .user_data = &exchange};
  options.on_response_headers = [](aws_http_stream*, aws_http_header_block,
                                   const aws_http_header* headers, size_t count, void* data) {
    for (const aws_http_header& header : std::span(headers, count)) {
      std::string name(View(header.name));
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      Exchange::Of(data).response.headers[name] = View(header.value);
    }
    return AWS_OP_SUCCESS;
  };
  options.on_response_body = [](aws_http_stream*, const aws_byte_cursor* part, void* data) {
    Exchange& own = Exchange::Of(data);
    own.received += part->len;
    if (own.received > kMaxBodySize) return aws_raise_error(AWS_ERROR_OOM);
    own.response.body += View(*part);
    return AWS_OP_SUCCESS;
  };
  options.on_complete = [](aws_http_stream* stream, int error, void* data) {
    int status = 0;
    if (error == 0) aws_http_stream_get_incoming_response_status(stream, &status);
    Exchange::Of(data).status = status;
  };
  // Only now has the library let go of the request. The promise must outlive its own call.
  options.on_destroy = [](void* data) {
    std::promise<void>(std::move(Exchange::Of(data).released)).set_value();
  };
  return options;
}

// After a failed handshake, s2n keeps a connection for 10 s or more, to hide its timing.
std::pair<aws_http_connection*, int> Connect(aws_http_connection_manager* pool,
                                             const std::atomic<int>& failed_handshakes) {
  struct Wait {
    aws_http_connection_manager* pool;
    std::promise<std::pair<aws_http_connection*, int>> promise;
    std::atomic<bool> is_settled;
  };
  const auto wait = std::make_shared<Wait>();
  wait->pool = pool;
  auto future = wait->promise.get_future();
  const auto deliver = [](aws_http_connection* connection, int error, void* data) {
    const std::unique_ptr<std::shared_ptr<Wait>> owner(static_cast<std::shared_ptr<Wait>*>(data));
    Wait& own = **owner;
    if (!own.is_settled.exchange(true)) {
      own.promise.set_value({connection, error});
    } else if (connection != nullptr) {
      aws_http_connection_manager_release_connection(own.pool, connection);
    }
  };
  const int failed_before = failed_handshakes;
  aws_http_connection_manager_acquire_connection(pool, deliver, new std::shared_ptr(wait));
  while (future.wait_for(kWatchPeriod) == std::future_status::timeout) {
    if (failed_handshakes != failed_before && !wait->is_settled.exchange(true)) {
      return {nullptr, AWS_IO_TLS_ERROR_NEGOTIATION_FAILURE};
    }
  }
  return future.get();
}

}  // namespace

HttpRequest::HttpRequest(std::string_view method, const Endpoint& endpoint, const std::string& path,
                         std::string_view body)
    : endpoint_(endpoint), body_(body), message_(aws_http_message_new_request(Allocator())) {
  aws_http_message_set_request_method(message(), Cursor(method));
  aws_http_message_set_request_path(message(), Cursor(endpoint.path + path));
  AddHeader("Host", endpoint.Authority());
  if (method != "PUT" && method != "POST") return;
  AddHeader("Content-Length", std::to_string(body.size()));

  static constexpr auto kOwner = [](aws_input_stream* stream) -> HttpRequest& {
    return *static_cast<HttpRequest*>(stream->impl);
  };
  static constexpr aws_input_stream_vtable kFunctions = {
      .seek =
          [](aws_input_stream* stream, int64_t offset, aws_stream_seek_basis basis) {
            HttpRequest& own = kOwner(stream);
            own.position_ = (basis == AWS_SSB_END ? own.body_.size() : 0) + offset;
            return AWS_OP_SUCCESS;
          },
      .read =
          [](aws_input_stream* stream, aws_byte_buf* to) {
            HttpRequest& own = kOwner(stream);
            aws_byte_cursor rest = Cursor(own.body_.substr(own.position_));
            own.position_ += aws_byte_buf_write_to_capacity(to, &rest).len;
            return AWS_OP_SUCCESS;
          },
      .get_status =
          [](aws_input_stream* stream, aws_stream_status* status) {
            *status = {kOwner(stream).position_ == kOwner(stream).body_.size(), true};
            return AWS_OP_SUCCESS;
          },
      .get_length =
          [](aws_input_stream* stream, int64_t* length) {
            *length = static_cast<int64_t>(kOwner(stream).body_.size());
            return AWS_OP_SUCCESS;
          },
      .acquire = [](aws_input_stream*) {},
      .release = [](aws_input_stream*) {}};
  stream_.impl = this;
  stream_.vtable = &kFunctions;
  if (!body.empty()) aws_http_message_set_body_stream(message(), &stream_);
}

void HttpRequest::AddHeader(std::string_view name, std::string_view value) {
  aws_http_message_add_header(message(), {.name = Cursor(name), .value = Cursor(value)});
}

std::string HttpResponse::Element(const std::string& name) const {
  const size_t tag = body.find("<" + name + ">");
  if (tag == std::string::npos) return "";
  const size_t start = tag + name.size() + 2;
  return body.substr(start, body.find('<', start) - start);
}

std::string HttpResponse::ErrorCode() const {
  const std::string code = Element("Code");
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0; };
  return code.size() <= 64 && std::ranges::all_of(code, is_letter) ? code : "";
}

Http::Http(std::string authorities) : authorities_(std::move(authorities)) {
  const std::string failure = "cannot start the network's threads";
  aws_event_loop_group* loops =
      Checked(aws_event_loop_group_new_default(Allocator(), 2, nullptr), failure);
  const aws_host_resolver_default_options names{.max_entries = 8, .el_group = loops};
  const aws_client_bootstrap_options parts{
      .event_loop_group = loops,
      .host_resolver = Checked(aws_host_resolver_new_default(Allocator(), &names), failure)};
  bootstrap_ = Checked(aws_client_bootstrap_new(Allocator(), &parts), failure);
}

aws_tls_ctx* Http::tls() {
  const std::scoped_lock lock(tls_mutex_);
  if (tls_ != nullptr) return tls_;
  aws_tls_ctx_options options;
  aws_tls_ctx_options_init_default_client(&options, Allocator());
  if (!authorities_.empty() && aws_tls_ctx_options_override_default_trust_store_from_path(
                                   &options, nullptr, authorities_.c_str()) != 0) {
    throw Unusable("AWS_CA_BUNDLE: cannot read certificates from " + authorities_);
  }
  tls_ = aws_tls_client_ctx_new(Allocator(), &options);
  if (tls_ == nullptr) {
    // A bare image has no authorities, and a container's source of credentials needs none.
    aws_tls_ctx_options_override_default_trust_store_from_path(&options, "/dev/null", nullptr);
    tls_ = Checked(aws_tls_client_ctx_new(Allocator(), &options), "cannot set TLS up");
  }
  aws_tls_ctx_options_clean_up(&options);
  return tls_;
}

aws_http_connection_manager* Http::PoolFor(const Endpoint& endpoint) {
  const std::scoped_lock lock(mutex_);
  auto& pool = pools_[(endpoint.has_tls ? "https://" : "http://") + endpoint.Authority()];
  if (pool != nullptr) return pool;
  const aws_byte_cursor host = Cursor(endpoint.host);
  const aws_socket_options socket{.type = AWS_SOCKET_STREAM,
                                  .domain = AWS_SOCKET_IPV4,  // The name's addresses decide.
                                  .connect_timeout_ms = kConnectTimeoutMs};
  aws_tls_connection_options secure{};
  if (endpoint.has_tls) {
    aws_tls_connection_options_init_from_ctx(&secure, tls());
    aws_tls_connection_options_set_server_name(&secure, Allocator(), &host);
    const auto count = [](aws_channel_handler*, aws_channel_slot*, int error, void* failures) {
      if (error != 0) ++*static_cast<std::atomic<int>*>(failures);
    };
    aws_tls_connection_options_set_callbacks(&secure, count, nullptr, nullptr, &failed_handshakes_);
  }
  const aws_http_connection_manager_options options{
      .bootstrap = bootstrap_,
      .initial_window_size = SIZE_MAX,
      .socket_options = &socket,
      .tls_connection_options = endpoint.has_tls ? &secure : nullptr,
      .host = host,
      .port = endpoint.port,
      .proxy_ev_settings = &proxy_,
      .max_connections = kMaxConnections,
      .max_connection_idle_in_milliseconds = kMaxIdleMs,
      .connection_acquisition_timeout_ms = uint64_t{2} * kConnectTimeoutMs};
  pool = aws_http_connection_manager_new(Allocator(), &options);
  aws_tls_connection_options_clean_up(&secure);
  return Checked(pool, "cannot connect to " + endpoint.Authority());
}

HttpResponse Http::Send(const HttpRequest& request, const Watch& watch) {
  const std::string place = request.endpoint().Authority();
  aws_http_connection_manager* pool = PoolFor(request.endpoint());
  const auto [connection, refusal] = Connect(pool, failed_handshakes_);
  if (refusal == AWS_IO_TLS_ERROR_NEGOTIATION_FAILURE) {
    throw Unusable("the TLS handshake with " + place +
                   " failed; check the endpoint, AWS_CA_BUNDLE and this host's clock");
  }
  if (connection == nullptr) {
    return {.failure = "cannot connect to " + place + ": " + aws_error_str(refusal)};
  }
  Exchange exchange;
  const std::future<void> released = exchange.released.get_future();
  const aws_http_make_request_options options = OptionsFor(request, exchange);
  if (aws_http_stream* stream = aws_http_connection_make_request(connection, &options)) {
    // A write that has been given up must not land later. An active stream holds on to itself.
    const bool is_active = watch(0) && aws_http_stream_activate(stream) == 0;
    aws_http_stream_release(stream);
    while (is_active && released.wait_for(kWatchPeriod) == std::future_status::timeout) {
      if (!watch(request.bytes_sent() + exchange.received)) aws_http_connection_close(connection);
    }
    released.wait();
  }
  aws_http_connection_manager_release_connection(pool, connection);
  exchange.response.status = exchange.status;
  if (exchange.response.status == 0) return {.failure = place + " broke the connection off"};
  return std::move(exchange.response);
}

}  // namespace cubind::courier
