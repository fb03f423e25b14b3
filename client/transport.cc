#include "client/transport.h"

#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include <atomic>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/socket_path.h"
#include "base/status.h"
#include "cubind/v1/cubind.grpc.pb.h"

namespace cubind {
namespace {

using Stub = v1::Cubind::Stub;
using BuildStream = grpc::ClientReaderWriter<v1::BuildClientMessage, v1::BuildServerMessage>;

constexpr size_t kChunkSize = size_t{1} << 20;
constexpr int kConnectTimeoutMs = 1'600;

std::atomic<pid_t> process_that_opened = 0;

grpc::ChannelArguments ChannelArguments() {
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
  return arguments;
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
  GrpcTransport(std::string server, std::optional<SocketPath> socket,
                const std::shared_ptr<grpc::Channel>& channel)
      : server_(std::move(server)), socket_(std::move(socket)), stub_(channel) {}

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
  }

  absl::Status FromGrpc(const grpc::Status& status) const {
    switch (status.error_code()) {
      case grpc::OK:
        return absl::OkStatus();
      // A server that stops cancels the calls that it will not finish.
      case grpc::CANCELLED:
      case grpc::UNAVAILABLE:
        return absl::UnavailableError(
            absl::StrCat("cannot reach the server at ", server_, ": ", status.error_message()));
      case grpc::UNIMPLEMENTED:
        return absl::UnimplementedError(
            absl::StrCat("the server at ", server_, " does not know this call: it is not cubind, ",
                         "or is older than this client; upgrade and restart it"));
      default:
        return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
    }
  }

  const std::string server_;
  const std::string client_name_ = ClientName();
  const std::optional<SocketPath> socket_;
  Stub stub_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> Transport::Open(const Address& address,
                                                           const Settings& /*settings*/) {
  if (address.scheme == Address::Scheme::kTls) {
    return absl::InvalidArgumentError("this client speaks no TLS");
  }
  std::optional<SocketPath> socket;
  if (address.scheme == Address::Scheme::kUnix) {
    absl::StatusOr<SocketPath> opened = SocketPath::Open(address.path);
    if (const absl::Status status = opened.ok() ? opened->Probe() : opened.status(); !status.ok()) {
      return WithContext(status, "cannot reach the server at " + address.ToString());
    }
    socket = *std::move(opened);
  }
  process_that_opened = getpid();
  const std::shared_ptr<grpc::Channel> channel =
      grpc::CreateCustomChannel(socket ? socket->GrpcTarget() : "dns:///" + address.HostAndPort(),
                                grpc::InsecureChannelCredentials(), ChannelArguments());
  return std::make_unique<GrpcTransport>(address.ToString(), std::move(socket), channel);
}

bool Transport::IsForkedChild() {
  const pid_t process = process_that_opened;
  return process != 0 && process != getpid();
}

}  // namespace cubind
