#include "cache/valkey/valkey_connection.h"

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/net/credential_files.h"
#include "base/net/host_lookup.h"
#include "base/status.h"

namespace cubind {
namespace {

// No command of ours is answered with more.
constexpr size_t kMaxReplySize = size_t{2} << 20;

using TlsContext = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

absl::Status TimedOut() { return absl::DeadlineExceededError("it does not answer in time"); }

// Why the last call on the socket or of OpenSSL failed.
absl::Status StreamFailure() {
  const int error = errno;
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  if (error == EAGAIN || error == EINPROGRESS) return TimedOut();
  if (reason != nullptr) return absl::UnavailableError(absl::StrCat("TLS failed: ", reason));
  return absl::UnavailableError(error == 0 ? "it closed the connection" : std::strerror(error));
}

absl::StatusOr<std::string> PasswordOf(const ValkeyOptions& options) {
  if (options.password_file.empty()) return options.url.password;
  return ReadSecretFile("--shared-cache-password-file", options.password_file);
}

absl::StatusOr<TlsContext> MakeTlsContext(const ValkeyOptions& options) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) return StreamFailure();
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  bool is_loaded = false;
  if (options.ca_file.empty()) {
    is_loaded = SSL_CTX_set_default_verify_paths(context.get()) == 1;
  } else {
    CUBIND_RETURN_IF_ERROR(ReadCertificates("--shared-cache-ca", options.ca_file).status());
    is_loaded = SSL_CTX_load_verify_file(context.get(), options.ca_file.c_str()) == 1;
  }
  if (is_loaded && !(options.cert_file.empty() && options.key_file.empty())) {
    CUBIND_RETURN_IF_ERROR(TlsIdentity::Read("--shared-cache-cert", options.cert_file,
                                             "--shared-cache-key", options.key_file)
                               .status());
    is_loaded =
        SSL_CTX_use_certificate_chain_file(context.get(), options.cert_file.c_str()) == 1 &&
        SSL_CTX_use_PrivateKey_file(context.get(), options.key_file.c_str(), SSL_FILETYPE_PEM) == 1;
  }
  if (is_loaded) return context;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot load the shared cache's certificates: ", StreamFailure().message()));
}

}  // namespace

ValkeyConnection::ValkeyConnection()
    : stream_(nullptr, BIO_free_all), reader_(redisReaderCreate(), redisReaderFree) {}

absl::Status ValkeyConnection::CheckFiles(const ValkeyOptions& options) {
  CUBIND_RETURN_IF_ERROR(PasswordOf(options).status());
  if (options.url.uses_tls) return MakeTlsContext(options).status();
  if (options.ca_file.empty() && options.cert_file.empty() && options.key_file.empty()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "--shared-cache has certificates, but its URL is plaintext; start it with rediss://");
}

absl::StatusOr<std::unique_ptr<ValkeyConnection>> ValkeyConnection::Open(
    const ValkeyOptions& options, const std::string& ip) {
  std::unique_ptr<ValkeyConnection> connection(new ValkeyConnection());
  CUBIND_RETURN_IF_ERROR(connection->Connect(ip, options.url.port));
  if (options.url.uses_tls) CUBIND_RETURN_IF_ERROR(connection->StartTls(options));
  CUBIND_RETURN_IF_ERROR(connection->LogIn(options));
  return connection;
}

absl::StatusOr<std::vector<ValkeyReply>> ValkeyConnection::Run(
    absl::Span<const ValkeyCommand> commands) {
  ERR_clear_error();
  for (const ValkeyCommand& command : commands) CUBIND_RETURN_IF_ERROR(Send(command));
  std::vector<ValkeyReply> replies(commands.size());
  for (ValkeyReply& reply : replies) {
    CUBIND_ASSIGN_OR_RETURN(reply, Receive());
  }
  return replies;
}

absl::Status ValkeyConnection::Connect(const std::string& ip, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* info = nullptr;
  if (getaddrinfo(WithoutBrackets(ip).c_str(), absl::StrCat(port).c_str(), &hints, &info) != 0) {
    return absl::UnavailableError(ip + " is not an address");
  }
  const absl::Cleanup free_info = [info] { freeaddrinfo(info); };
  socket_ = UniqueFd(socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval timeout = absl::ToTimeval(kTimeout);
  const int on = 1;
  // On Linux, the time-out for sending also bounds connect.
  if (setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0 ||
      setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
      setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      connect(socket_.get(), info->ai_addr, info->ai_addrlen) != 0) {
    return errno == ECONNREFUSED ? absl::NotFoundError(std::strerror(errno)) : StreamFailure();
  }
  stream_.reset(BIO_new_socket(socket_.get(), BIO_NOCLOSE));
  return absl::OkStatus();
}

absl::Status ValkeyConnection::StartTls(const ValkeyOptions& options) {
  CUBIND_ASSIGN_OR_RETURN(const TlsContext context, MakeTlsContext(options));
  BIO* filter = BIO_new_ssl(context.get(), /*client=*/1);
  if (filter == nullptr) return StreamFailure();
  stream_.reset(BIO_push(filter, stream_.release()));
  SSL* session = nullptr;
  BIO_get_ssl(filter, &session);
  // Closing must not wait for a server that has frozen.
  SSL_set_quiet_shutdown(session, 1);
  const std::string host = WithoutBrackets(options.url.host);
  const bool is_named =
      IsIpAddress(host)
          ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()) == 1
          : X509_VERIFY_PARAM_set1_host(SSL_get0_param(session), host.c_str(), 0) == 1 &&
                SSL_set_tlsext_host_name(session, host.c_str()) == 1;
  errno = 0;
  if (is_named && BIO_do_handshake(filter) == 1) return absl::OkStatus();
  absl::Status failure = StreamFailure();
  const auto verdict = SSL_get_verify_result(session);
  if (verdict == X509_V_OK) return failure;
  return absl::UnavailableError(absl::StrCat("its certificate is not trusted (--shared-cache-ca): ",
                                             X509_verify_cert_error_string(verdict)));
}

absl::Status ValkeyConnection::LogIn(const ValkeyOptions& options) {
  CUBIND_ASSIGN_OR_RETURN(const std::string password, PasswordOf(options));
  if (!password.empty()) {
    ValkeyCommand command = {"AUTH", password};
    if (!options.url.user.empty()) command.insert(command.begin() + 1, options.url.user);
    CUBIND_ASSIGN_OR_RETURN(const std::vector<ValkeyReply> replies, Run({command}));
    // The reply is not shown: some errors repeat the command.
    if (replies[0].is_error) return absl::UnavailableError("it refused the user or password");
  }
  if (options.url.database == 0) return absl::OkStatus();
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ValkeyReply> replies,
                          Run({{"SELECT", absl::StrCat(options.url.database)}}));
  return replies[0].is_error ? absl::UnavailableError(replies[0].text) : absl::OkStatus();
}

absl::Status ValkeyConnection::Send(const ValkeyCommand& command) {
  std::vector<const char*> words;
  std::vector<size_t> sizes;
  for (const std::string& word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* wire = nullptr;
  const auto size = static_cast<int>(
      redisFormatCommandArgv(&wire, static_cast<int>(words.size()), words.data(), sizes.data()));
  if (size < 0) return absl::UnavailableError("out of memory");
  const absl::Cleanup free_wire = [wire] { redisFreeCommand(wire); };
  const absl::Time deadline = absl::Now() + kTimeout;
  for (int sent = 0; sent < size;) {
    errno = 0;
    const int count = BIO_write(stream_.get(), wire + sent, size - sent);
    if (count <= 0 && errno != EINTR) return StreamFailure();
    sent += std::max(count, 0);
    if (sent < size && absl::Now() > deadline) return TimedOut();
  }
  return absl::OkStatus();
}

absl::StatusOr<ValkeyReply> ValkeyConnection::Receive() {
  const absl::Time deadline = absl::Now() + kTimeout;
  for (size_t received = 0; received <= kMaxReplySize;) {
    void* parsed = nullptr;
    if (redisReaderGetReply(reader_.get(), &parsed) != REDIS_OK) break;
    if (const auto* reply = static_cast<const redisReply*>(parsed)) {
      const absl::Cleanup free_reply = [parsed] { freeReplyObject(parsed); };
      return ValkeyReply{reply->type == REDIS_REPLY_ERROR,
                         reply->str == nullptr ? "" : std::string(reply->str, reply->len),
                         reply->integer};
    }
    if (absl::Now() > deadline) return TimedOut();
    char buffer[1 << 16];
    errno = 0;
    const int count = BIO_read(stream_.get(), buffer, sizeof buffer);
    if (count <= 0 && errno == EINTR) continue;
    if (count <= 0) return StreamFailure();
    if (redisReaderFeed(reader_.get(), buffer, count) != REDIS_OK) break;
    received += count;
  }
  return absl::UnavailableError("it does not answer as Valkey or Redis does");
}

}  // namespace cubind
