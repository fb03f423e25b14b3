#include "client/grpc/grpc_transport.h"

#include <grpcpp/grpcpp.h>

#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/net/daemon_mark.h"
#include "base/net/metadata_names.h"
#include "base/status.h"
#include "client/grpc/channel.h"
#include "cubind/v1/cubind.grpc.pb.h"

namespace cubind {
namespace {

using Stub = v1::Cubind::Stub;
using BuildStream = grpc::ClientReaderWriter<v1::BuildClientMessage, v1::BuildServerMessage>;

constexpr size_t kChunkSize = size_t{1} << 20;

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
  v1::BuildClientMessage message;
  if (question.has_run()) {
    CUBIND_ASSIGN_OR_RETURN(*message.mutable_deposit(), responder.Work());
  } else if (question.has_files()) {
    CUBIND_ASSIGN_OR_RETURN(*message.mutable_observations(), responder.Observe(question.files()));
  } else {
    return absl::UnimplementedError(
        "the server asked a question of a later version; upgrade this client");
  }
  stream.Write(message);
  return absl::OkStatus();
}

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(Endpoint endpoint, ServerChannel channel, std::string client_name, OwnCalls own)
      : endpoint_(std::move(endpoint)),
        client_name_(std::move(client_name)),
        own_(std::move(own)),
        channel_(std::move(channel)),
        stub_(channel_.grpc) {}

  ~GrpcTransport() override { ServerChannel::Close(std::move(channel_)); }

  const Endpoint& endpoint() const override { return endpoint_; }

  absl::Status AwaitConnection(absl::Duration timeout) override {
    const auto deadline = absl::ToChronoTime(absl::Now() + timeout);
    while (true) {
      const grpc_connectivity_state state = channel_.grpc->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) return ConnectionFailure();
      if (state == GRPC_CHANNEL_READY) break;
      if (!channel_.grpc->WaitForStateChange(state, deadline))
        return absl::DeadlineExceededError("");
    }
    was_connected_ = true;
    return absl::OkStatus();
  }

  bool IsClosed() override {
    const grpc_connectivity_state state = channel_.grpc->GetState(/*try_to_connect=*/false);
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
    const absl::Status status = Conclude(context, stream->Finish());
    CUBIND_RETURN_IF_ERROR(own_fault);
    CUBIND_RETURN_IF_ERROR(status);
    return std::move(*message.mutable_response());
  }

  absl::StatusOr<v1::RejectResponse> Reject(const v1::RejectRequest& request) override {
    return Call(&Stub::Reject, request);
  }

  absl::StatusOr<v1::Stats> GetStats() override {
    return Call(&Stub::GetStats, v1::GetStatsRequest());
  }

  absl::StatusOr<v1::Description> Describe(const v1::DescribeRequest& request) override {
    return Call(&Stub::Describe, request);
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
    return Conclude(context, stream->Finish());
  }

  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request) override {
    grpc::ClientContext context;
    Prepare(context);
    const auto stream = stub_.List(&context, request);
    v1::ListResponse all;
    for (v1::ListResponse part; stream->Read(&part);) all.MergeFrom(part);
    CUBIND_RETURN_IF_ERROR(Conclude(context, stream->Finish()));
    return all;
  }

  absl::StatusOr<v1::ShowResponse> Show(const v1::ShowRequest& request) override {
    return Call(&Stub::Show, request);
  }

  absl::StatusOr<v1::RemoveResponse> Remove(const v1::RemoveRequest& request) override {
    return Call(&Stub::Remove, request);
  }

  absl::StatusOr<v1::ExportResponse> Export(const v1::ExportRequest& request,
                                            const PackSink& sink) override {
    grpc::ClientContext context;
    Prepare(context);
    const auto stream = stub_.Export(&context, request);
    v1::ExportResponse last;
    absl::Status own_fault;
    uint64_t offset = 0;
    for (v1::ExportResponse piece; own_fault.ok() && stream->Read(&piece); last.Swap(&piece)) {
      own_fault = sink(offset, piece.data());
      offset += piece.data().size();
    }
    if (!own_fault.ok()) context.TryCancel();
    own_fault.Update(Conclude(context, stream->Finish()));
    CUBIND_RETURN_IF_ERROR(own_fault);
    return last;
  }

  absl::StatusOr<v1::ImportResponse> Import(v1::ImportRequest start,
                                            const PackSource& source) override {
    grpc::ClientContext context;
    Prepare(context);
    v1::ImportResponse response;
    const auto stream = stub_.Import(&context, &response);
    absl::Status own_fault;
    uint64_t offset = 0;
    for (v1::ImportRequest piece = std::move(start);; piece.Clear()) {
      absl::StatusOr<std::string> bytes = source(offset);
      own_fault = bytes.status();
      piece.set_data(std::move(bytes).value_or(""));
      offset += piece.data().size();
      if (!own_fault.ok() || !stream->Write(piece) || piece.data().empty()) break;
    }
    if (!own_fault.ok()) context.TryCancel();
    stream->WritesDone();
    own_fault.Update(Conclude(context, stream->Finish()));
    CUBIND_RETURN_IF_ERROR(own_fault);
    return response;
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
    CUBIND_RETURN_IF_ERROR(Conclude(context, (stub_.*method)(&context, request, &response)));
    return response;
  }

  void Prepare(grpc::ClientContext& context) const {
    context.AddMetadata("cubind-client", client_name_);
    if (!own_.layers.empty()) context.AddMetadata(kLayersMetadata, own_.layers);
    if (!channel_.authorization.empty()) {
      context.AddMetadata("authorization", channel_.authorization);
    }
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

  // Every call ends here.
  absl::Status Conclude(const grpc::ClientContext& context, const grpc::Status& outcome) {
    absl::Status status = FromGrpc(outcome);
    if (!own_.hear || absl::IsUnavailable(status)) return status;
    const auto& metadata = context.GetServerTrailingMetadata();
    std::vector<std::string> notices;
    for (auto [notice, end] = metadata.equal_range(kNoticeMetadata); notice != end; ++notice) {
      notices.emplace_back(notice->second.data(), notice->second.size());
    }
    const auto found = metadata.find(kDaemonMarkName);
    const std::string mark =
        found == metadata.end() ? "" : std::string(found->second.data(), found->second.size());
    own_.hear(mark, notices);
    if (mark.empty()) {
      status.Update(absl::FailedPreconditionError(
          absl::StrCat("the daemon at ", endpoint_.address.ToString(),
                       " is of the first release, whose results can be wrong; restart it")));
    }
    return status;
  }

  absl::Status FromGrpc(const grpc::Status& status) const {
    if (status.error_message() == "Server Threadpool Exhausted") {
      return absl::ResourceExhaustedError(
          "the daemon cannot start a thread: its limit on processes and threads (ulimit -u, or the "
          "container's) or on memory (ulimit -v, ulimit -d) is reached");
    }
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
  const std::string client_name_;
  const OwnCalls own_;
  ServerChannel channel_;
  Stub stub_;
  std::atomic<bool> was_connected_ = false;
};

GrpcTransports::Opened Open(const Endpoint& endpoint, const Settings& settings,
                            std::string client_name) {
  CUBIND_ASSIGN_OR_RETURN(ServerChannel channel, ServerChannel::Open(endpoint, settings));
  return std::make_unique<GrpcTransport>(endpoint, std::move(channel), std::move(client_name),
                                         OwnCalls());
}

GrpcTransports::Opened OpenOwn(const Address& address, SocketPath socket, std::string client_name,
                               OwnCalls calls) {
  return std::make_unique<GrpcTransport>(address, ServerChannel::OpenOwn(std::move(socket)),
                                         std::move(client_name), std::move(calls));
}

}  // namespace

absl::StatusOr<const GrpcTransports*> FindGrpcTransports() { return &kCubindGrpc; }

}  // namespace cubind

constinit const cubind::GrpcTransports kCubindGrpc = {cubind::Open, cubind::OpenOwn};
