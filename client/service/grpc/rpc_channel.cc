#include "client/service/grpc/rpc_channel.h"

#include <google/protobuf/empty.pb.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/net/daemon_mark.h"
#include "base/net/metadata_names.h"
#include "base/status.h"
#include "client/service/grpc/dial.h"

namespace cubind {
namespace {

// This file calls what gRPC's generated stubs call. Its generic stub is asynchronous only.
using grpc::internal::RpcMethod;
using AnyStream = grpc::ClientReaderWriter<AnyMessage, AnyMessage>;

std::string PathOf(const char* rpc) { return absl::StrCat("/cubind.v1.Cubind/", rpc); }

struct GrpcStream final : RpcStream {
  bool Write(const AnyMessage& message) override { return grpc->Write(message); }
  void EndWrites() override { grpc->WritesDone(); }
  bool Read(AnyMessage& message) override { return grpc->Read(&message); }

  std::unique_ptr<AnyStream> grpc;
};

class GrpcChannel final : public RpcChannel {
 public:
  GrpcChannel(ChannelSpec spec, ServerChannel channel)
      : spec_(std::move(spec)), channel_(std::move(channel)) {}
  ~GrpcChannel() override { ServerChannel::Close(std::move(channel_)); }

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

  absl::Status Call(const char* rpc, const AnyMessage& request, AnyMessage& response) override {
    grpc::ClientContext context;
    Prepare(context);
    return Conclude(context, CallWith(context, rpc, request, response));
  }

  absl::Status Converse(const char* rpc, Talk talk) override {
    grpc::ClientContext context;
    Prepare(context);
    context.set_initial_metadata_corked(true);
    const std::string path = PathOf(rpc);
    GrpcStream stream;
    stream.grpc.reset(grpc::internal::ClientReaderWriterFactory<AnyMessage, AnyMessage>::Create(
        channel_.grpc.get(), RpcMethod(path.c_str(), RpcMethod::BIDI_STREAMING), &context));
    absl::Status status = talk(stream);
    if (!status.ok()) context.TryCancel();
    status.Update(Conclude(context, stream.grpc->Finish()));
    return status;
  }

 private:
  grpc::Status CallWith(grpc::ClientContext& context, const char* rpc, const AnyMessage& request,
                        AnyMessage& response) const {
    const std::string path = PathOf(rpc);
    return grpc::internal::BlockingUnaryCall(channel_.grpc.get(),
                                             RpcMethod(path.c_str(), RpcMethod::NORMAL_RPC),
                                             &context, request, &response);
  }

  void Prepare(grpc::ClientContext& context) const {
    context.AddMetadata("cubind-client", spec_.client_name);
    if (!spec_.owner.empty()) context.AddMetadata(kOwnerMetadata, spec_.owner);
    if (!spec_.layers.empty()) context.AddMetadata(kLayersMetadata, spec_.layers);
    if (!channel_.authorization.empty()) {
      context.AddMetadata("authorization", channel_.authorization);
    }
  }

  // gRPC tells the reason only to a call, which fails at once.
  absl::Status ConnectionFailure() {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Milliseconds(100)));
    google::protobuf::Empty nothing;
    const grpc::Status status = CallWith(context, "Describe", nothing, nothing);
    return absl::UnavailableError(
        absl::StrCat(spec_.endpoint.Unreachable(), ": ",
                     WhyNotConnected(spec_.endpoint.address, status.error_message())));
  }

  // Every call ends here.
  absl::Status Conclude(const grpc::ClientContext& context, const grpc::Status& outcome) {
    const absl::Status status = FromGrpc(outcome);
    if (absl::IsUnavailable(status)) return status;
    std::optional<std::string> mark;
    std::vector<std::string> notices;
    std::string cause;
    for (const auto& [name, value] : context.GetServerTrailingMetadata()) {
      if (name == kDaemonMarkName) mark.emplace(value.data(), value.size());
      if (name == kNoticeMetadata) notices.emplace_back(value.data(), value.size());
      if (name == kCauseMetadata) cause.assign(value.data(), value.size());
    }
    if (spec_.hear) spec_.hear(std::move(mark), notices);
    return WithCause(status, cause);
  }

  absl::Status FromGrpc(const grpc::Status& status) const {
    // gRPC has nothing but these words for it. Only the wording changes.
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
            absl::StrCat(spec_.endpoint.Unreachable(), ": ", status.error_message()));
      case grpc::UNIMPLEMENTED:
        return absl::UnimplementedError(
            absl::StrCat("the server at ", spec_.endpoint.address.ToString(),
                         " does not know this call: it is not cubind, ",
                         "or is older than this client; upgrade and restart it"));
      default:
        return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
    }
  }

  const ChannelSpec spec_;
  ServerChannel channel_;
  std::atomic<bool> was_connected_ = false;
};

absl::StatusOr<std::unique_ptr<RpcChannel>> OpenGrpcChannel(ChannelSpec spec) {
  CUBIND_ASSIGN_OR_RETURN(ServerChannel channel, ServerChannel::Open(spec));
  return std::make_unique<GrpcChannel>(std::move(spec), std::move(channel));
}

}  // namespace

absl::StatusOr<RpcChannel::Opener> RpcChannel::FindOpener() { return kCubindGrpc; }

}  // namespace cubind

constinit const cubind::RpcChannel::Opener kCubindGrpc = cubind::OpenGrpcChannel;
