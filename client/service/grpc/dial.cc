#include "client/service/grpc/dial.h"

#include <grpcpp/create_channel.h>

#include <atomic>
#include <list>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "base/net/credential_files.h"
#include "base/os/hard_limits.h"
#include "base/plain/environment.h"
#include "base/status.h"
#include "base/text.h"

namespace cubind {
namespace {

constexpr int kConnectTimeoutMs = 1'600;

constinit std::atomic<bool> has_grpc_started = false;

grpc::ChannelArguments ChannelArguments(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Otherwise a new channel inherits the back-off of an earlier one to the same address.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  // A long job is a silent call. Pings find a server that froze or vanished during one.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (address.scheme == Address::Scheme::kUnix) {
    // There is no bandwidth to probe for, and each filter costs a hit a few microseconds.
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
    arguments.SetInt(GRPC_ARG_ENABLE_PER_MESSAGE_COMPRESSION, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  }
  return arguments;
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(const Address& address,
                                                                         const Settings& settings) {
  if (address.scheme != Address::Scheme::kTls) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions options;
  if (!settings.server_ca.empty()) {
    CUBIND_ASSIGN_OR_RETURN(options.pem_root_certs,
                            ReadCertificates("--server-ca (CUBIND_SERVER_CA)", settings.server_ca));
  } else if (const std::string file = Environment("SSL_CERT_FILE"); !file.empty()) {
    // OpenSSL's programs obey it, and gRPC does not.
    CUBIND_ASSIGN_OR_RETURN(options.pem_root_certs, ReadCertificates("SSL_CERT_FILE", file));
  }
  if (!settings.client_cert.empty() || !settings.client_key.empty()) {
    CUBIND_ASSIGN_OR_RETURN(
        TlsIdentity identity,
        TlsIdentity::Read("--client-cert (CUBIND_CLIENT_CERT)", settings.client_cert,
                          "--client-key (CUBIND_CLIENT_KEY)", settings.client_key));
    options.pem_cert_chain = std::move(identity.chain);
    options.pem_private_key = std::move(identity.key);
  }
  return grpc::SslCredentials(options);
}

absl::StatusOr<std::string> AuthorizationFor(const Endpoint& endpoint, const Settings& settings) {
  // $(cat FILE) leaves a byte-order mark and a carriage return in.
  const absl::string_view token = absl::StripAsciiWhitespace(WithoutByteOrderMark(settings.token));
  if (token.empty()) return "";
  if (!IsWellFormedToken(token)) {
    return absl::InvalidArgumentError(
        "the token (CUBIND_TOKEN) must be one line of up to 4096 printable ASCII characters");
  }
  const Address& address = endpoint.address;
  // By its IP address, since a name can lead anywhere.
  if (address.scheme == Address::Scheme::kTcp &&
      !Address{.scheme = address.scheme, .host = endpoint.ip}.IsLocal()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a token is never sent beyond loopback in the clear, as it would be to ",
                     address.ToString(), "; use tls://, or unset CUBIND_TOKEN"));
  }
  return absl::StrCat("Bearer ", token);
}

}  // namespace

absl::StatusOr<ServerChannel> ServerChannel::Open(const ChannelSpec& spec) {
  const auto& [endpoint, settings] = std::tie(spec.endpoint, spec.settings);
  const Address& address = endpoint.address;
  ServerChannel channel;
  CUBIND_ASSIGN_OR_RETURN(channel.authorization, AuthorizationFor(endpoint, settings));
  grpc::ChannelArguments arguments = ChannelArguments(address);
  std::string target;
  if (address.scheme == Address::Scheme::kUnix) {
    CUBIND_ASSIGN_OR_RETURN(channel.socket, endpoint.ListeningSocket());
    target = channel.socket->GrpcTarget();
  } else {
    target = absl::StrCat(endpoint.ip.starts_with('[') ? "ipv6:" : "ipv4:",
                          absl::StrReplaceAll(endpoint.ip, {{"%", "%25"}}), ":", address.port);
    // The name that the server's certificate must have.
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address.HostAndPort());
  }

  // An own daemon's channel opens in mid-request, and is tried whatever the limits are.
  if (!has_grpc_started && !spec.hear) CUBIND_RETURN_IF_ERROR(CheckRoomToRun());
  has_grpc_started = true;
  CUBIND_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(address, settings));
  channel.grpc = grpc::CreateCustomChannel(target, credentials, arguments);
  if (spec.hear) return channel;
  // gRPC goes on without the threads that it could not start, and its calls then hang.
  static const absl::Status& has_threads = *new absl::Status(CheckRoomForThread());
  if (has_threads.ok()) return channel;
  // Its destructor would wait for them too.
  std::ignore = new std::shared_ptr(channel.grpc);
  return has_threads;
}

void ServerChannel::Close(ServerChannel channel) {
  static auto& mutex = *new absl::Mutex;
  // With the time at which each was closed.
  static auto& connecting = *new std::list<std::pair<ServerChannel, absl::Time>>;
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex);
  connecting.emplace_back(std::move(channel), now);
  connecting.remove_if([now](const auto& entry) {
    const auto& [each, closed] = entry;
    const grpc_connectivity_state state = each.grpc->GetState(/*try_to_connect=*/false);
    if (state != GRPC_CHANNEL_TRANSIENT_FAILURE) return state != GRPC_CHANNEL_CONNECTING;
    // After an attempt has timed out, this is the state during the next ones too, any of which a
    // slow server may answer. They never end, so the channel is kept only for a while.
    return now - each.opened < absl::Milliseconds(kConnectTimeoutMs) ||
           now - closed > absl::Minutes(1);
  });
}

std::string WhyNotConnected(const Address& address, absl::string_view reason) {
  if (const size_t last = reason.rfind("remote host: "); last != absl::string_view::npos) {
    return std::string(reason.substr(reason.find(": ", last) + 2));
  }
  constexpr absl::string_view kPreamble = "last error: ";
  if (const size_t last = reason.find(kPreamble); last != absl::string_view::npos) {
    reason.remove_prefix(last + kPreamble.size());
  }
  if (address.scheme == Address::Scheme::kUnix) return std::string(reason);
  return absl::StrCat(
      reason, address.scheme == Address::Scheme::kTcp
                  ? "; if the server speaks TLS, write tls://"
                  : "; check that it speaks TLS, that --server-ca signed its certificate for this "
                    "name, and whether it wants a --client-cert");
}

}  // namespace cubind
