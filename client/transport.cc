#include "client/transport.h"

#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include <atomic>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/credential_files.h"
#include "base/socket_path.h"
#include "base/status.h"
#include "base/text.h"
#include "cubind/v1/cubind.grpc.pb.h"

namespace cubind {
namespace {

using Stub = v1::Cubind::Stub;
using BuildStream = grpc::ClientReaderWriter<v1::BuildClientMessage, v1::BuildServerMessage>;

constexpr size_t kChunkSize = size_t{1} << 20;
constexpr int kConnectTimeoutMs = 1'600;

std::atomic<pid_t> process_that_opened = 0;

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

// gRPC's reason for a failed connection, without its preamble, and with the likely cure.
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

std::string ClientName() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return absl::StrCat(absl::CHexEscape(host), ":", getpid());
}

// A failed write is no error here: the call's status says what happened.
absl::Status SendBlobs(const v1::BlobQuestion& question, Responder& responder,
                       BuildStream& stream) {
  v1::BuildClientMessage message;
  size_t room = kChunkSize;
  for (const std::string& digest : question.digests()) {
    CUBIND_ASSIGN_OR_RETURN(const Blob blob, responder.Fetch(digest));
    absl::string_view rest = blob.data();
    do {
      const absl::string_view piece = rest.substr(0, room);
      v1::BlobChunk& chunk = *message.mutable_blobs()->add_chunks();
      chunk.set_blob_size(blob.size());
      chunk.set_data(piece.data(), piece.size());
      rest.remove_prefix(piece.size());
      room -= piece.size();
      if (room > 0) break;
      if (!stream.Write(std::exchange(message, {}))) return absl::OkStatus();
      room = kChunkSize;
    } while (!rest.empty());
  }
  if (message.has_blobs()) stream.Write(message);
  return absl::OkStatus();
}

absl::Status Answer(const v1::BuildServerMessage& question, Responder& responder,
                    BuildStream& stream) {
  if (question.has_blobs()) return SendBlobs(question.blobs(), responder, stream);
  if (!question.has_files()) {
    return absl::UnimplementedError("the server asked what this client cannot answer; upgrade it");
  }
  v1::BuildClientMessage message;
  CUBIND_ASSIGN_OR_RETURN(*message.mutable_observations(), responder.Observe(question.files()));
  stream.Write(message);
  return absl::OkStatus();
}

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(Endpoint endpoint, std::string authorization, std::optional<SocketPath> socket,
                std::shared_ptr<grpc::Channel> channel)
      : endpoint_(std::move(endpoint)),
        authorization_(std::move(authorization)),
        socket_(std::move(socket)),
        channel_(std::move(channel)),
        stub_(channel_) {}

  const Endpoint& endpoint() const override { return endpoint_; }

  absl::Status AwaitConnection(absl::Duration timeout) override {
    const auto deadline = absl::ToChronoTime(absl::Now() + timeout);
    while (true) {
      const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) return ConnectionFailure();
      if (state == GRPC_CHANNEL_READY) break;
      if (!channel_->WaitForStateChange(state, deadline)) return absl::DeadlineExceededError("");
    }
    was_connected_ = true;
    return absl::OkStatus();
  }

  bool IsClosed() override {
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/false);
    return state == GRPC_CHANNEL_TRANSIENT_FAILURE ||
           (state == GRPC_CHANNEL_IDLE && was_connected_);
  }

  absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request) override {
    return Call(&Stub::Lookup, request);
  }

  absl::StatusOr<v1::BuildResponse> Build(v1::BuildRequest request, Responder& responder) override {
    grpc::ClientContext context;
    Prepare(context);
    context.set_initial_metadata_corked(true);
    const std::unique_ptr<BuildStream> stream = stub_.Build(&context);
    v1::BuildClientMessage start;
    *start.mutable_start() = std::move(request);
    stream->Write(start);

    v1::BuildServerMessage message;
    absl::Status own_fault;
    while (own_fault.ok() && stream->Read(&message) && !message.has_response()) {
      own_fault = Answer(message, responder, *stream);
    }
    if (!own_fault.ok()) context.TryCancel();
    const absl::Status status = FromGrpc(stream->Finish());
    CUBIND_RETURN_IF_ERROR(own_fault);
    CUBIND_RETURN_IF_ERROR(status);
    return std::move(*message.mutable_response());
  }

  absl::StatusOr<v1::Stats> GetStats() override {
    return Call(&Stub::GetStats, v1::GetStatsRequest());
  }

  absl::StatusOr<v1::Description> Describe() override {
    return Call(&Stub::Describe, v1::DescribeRequest());
  }

  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) override {
    return Call(&Stub::Explain, request);
  }

  absl::Status Warm(const v1::WarmRequest& request,
                    const std::function<void(const v1::WarmProgress&)>& report) override {
    grpc::ClientContext context;
    Prepare(context);
    const auto stream = stub_.Warm(&context, request);
    for (v1::WarmProgress progress; stream->Read(&progress);) report(progress);
    return FromGrpc(stream->Finish());
  }

  absl::StatusOr<v1::ClearResponse> Clear() override {
    return Call(&Stub::Clear, v1::ClearRequest());
  }

  absl::Status Stop() override { return Call(&Stub::Stop, v1::StopRequest()).status(); }

 private:
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    grpc::ClientContext context;
    Prepare(context);
    Response response;
    CUBIND_RETURN_IF_ERROR(FromGrpc((stub_.*method)(&context, request, &response)));
    return response;
  }

  void Prepare(grpc::ClientContext& context) const {
    context.AddMetadata("cubind-client", client_name_);
    if (!authorization_.empty()) context.AddMetadata("authorization", authorization_);
  }

  // gRPC tells the reason only to a call, which fails at once.
  absl::Status ConnectionFailure() {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Milliseconds(100)));
    v1::Description unused;
    const grpc::Status status = stub_.Describe(&context, {}, &unused);
    return absl::UnavailableError(absl::StrCat(
        endpoint_.Unreachable(), ": ", WhyNotConnected(endpoint_.address, status.error_message())));
  }

  absl::Status FromGrpc(const grpc::Status& status) const {
    switch (status.error_code()) {
      case grpc::OK:
        return absl::OkStatus();
      // A server that stops cancels the calls that it will not finish.
      case grpc::CANCELLED:
      case grpc::UNAVAILABLE:
        return absl::UnavailableError(
            absl::StrCat(endpoint_.Unreachable(), ": ", status.error_message()));
      case grpc::UNIMPLEMENTED:
        return absl::UnimplementedError(
            absl::StrCat("the server at ", endpoint_.address.ToString(),
                         " does not know this call: it is not cubind, ",
                         "or is older than this client; upgrade and restart it"));
      default:
        return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
    }
  }

  const Endpoint endpoint_;
  const std::string authorization_;
  const std::string client_name_ = ClientName();
  const std::optional<SocketPath> socket_;
  const std::shared_ptr<grpc::Channel> channel_;
  Stub stub_;
  std::atomic<bool> was_connected_ = false;
};

}  // namespace

std::string Endpoint::Unreachable() const {
  return absl::StrCat("cannot reach the server at ", address.ToString(),
                      ip.empty() || ip == address.host ? "" : " (" + ip + ")");
}

absl::StatusOr<std::unique_ptr<Transport>> Transport::Open(const Endpoint& endpoint,
                                                           const Settings& settings) {
  const Address& address = endpoint.address;
  CUBIND_ASSIGN_OR_RETURN(std::string authorization, AuthorizationFor(endpoint, settings));
  grpc::ChannelArguments arguments = ChannelArguments(address);
  std::optional<SocketPath> socket;
  std::string target;
  if (address.scheme == Address::Scheme::kUnix) {
    absl::StatusOr<SocketPath> opened = SocketPath::Open(address.path);
    if (const absl::Status status = opened.ok() ? opened->Probe() : opened.status(); !status.ok()) {
      return WithContext(status, endpoint.Unreachable());
    }
    socket = *std::move(opened);
    target = socket->GrpcTarget();
  } else {
    target = absl::StrCat(endpoint.ip.starts_with('[') ? "ipv6:" : "ipv4:",
                          absl::StrReplaceAll(endpoint.ip, {{"%", "%25"}}), ":", address.port);
    // The name that the server's certificate must have.
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address.HostAndPort());
  }
  process_that_opened = getpid();
  // Debian builds Abseil with this debugging aid on, and it takes a twentieth of a hit's time.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  CUBIND_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(address, settings));
  return std::make_unique<GrpcTransport>(endpoint, std::move(authorization), std::move(socket),
                                         grpc::CreateCustomChannel(target, credentials, arguments));
}

bool Transport::IsForkedChild() {
  const pid_t process = process_that_opened;
  return process != 0 && process != getpid();
}

}  // namespace cubind
