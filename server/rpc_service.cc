#include "server/rpc_service.h"

#include "cubind/v1/cubind.grpc.pb.h"
#include "server/warm.h"

namespace cubind {
namespace {

using BuildStream = grpc::ServerReaderWriter<v1::BuildServerMessage, v1::BuildClientMessage>;

// A status travels in 8 KiB of metadata, at up to three bytes for each of its own.
constexpr size_t kMaxStatusMessage = 2000;

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxStatusMessage))};
}

template <typename Response>
absl::Status Deliver(absl::StatusOr<Response> result, Response* response) {
  CUBIND_ASSIGN_OR_RETURN(*response, std::move(result));
  return absl::OkStatus();
}

absl::string_view MetadataOf(const grpc::ServerContext& context, const char* name) {
  const auto found = context.client_metadata().find(name);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

Caller::Terms TermsOf(const grpc::ServerContext& context) {
  const absl::string_view name = MetadataOf(context, "cubind-client");
  return {name.empty() ? context.peer() : std::string(name)};
}

class UnaryPeer : public Peer {
 public:
  explicit UnaryPeer(const grpc::ServerContext& context) : context_(context) {}
  bool IsGone() const override { return context_.IsCancelled(); }

 private:
  const grpc::ServerContext& context_;
};

class StreamPeer : public UnaryPeer {
 public:
  StreamPeer(const grpc::ServerContext& context, BuildStream& stream, Counters& counters)
      : UnaryPeer(context), stream_(stream), counters_(counters) {}

  absl::StatusOr<v1::Observations> AskFiles(const v1::FileQuestion& question) override {
    v1::BuildServerMessage message;
    *message.mutable_files() = question;
    CUBIND_RETURN_IF_ERROR(Send(message));
    CUBIND_ASSIGN_OR_RETURN(v1::BuildClientMessage answer,
                            Receive(v1::BuildClientMessage::kObservations));
    return std::move(*answer.mutable_observations());
  }

  absl::StatusOr<std::vector<Blob>> AskBlobs(absl::Span<const WantedBlob> wanted,
                                             const Admission& admit) override {
    v1::BuildServerMessage message;
    for (const WantedBlob& blob : wanted) message.mutable_blobs()->add_digests(blob.digest.bytes());
    CUBIND_RETURN_IF_ERROR(Send(message));

    std::vector<Blob> blobs;
    std::string data;
    bool is_midway = false;
    uint64_t size = 0;
    while (blobs.size() < wanted.size()) {
      CUBIND_ASSIGN_OR_RETURN(const v1::BuildClientMessage answer,
                              Receive(v1::BuildClientMessage::kBlobs));
      for (const v1::BlobChunk& chunk : answer.blobs().chunks()) {
        if (blobs.size() == wanted.size())
          return absl::InvalidArgumentError("more blobs came than were asked for");
        CUBIND_RETURN_IF_ERROR(admit(wanted[blobs.size()], is_midway ? 0 : chunk.blob_size()));
        if (!is_midway) size = chunk.blob_size();
        data.reserve(size);
        data += chunk.data();
        counters_.uploaded_bytes += chunk.data().size();
        is_midway = data.size() < size;
        if (!is_midway) blobs.emplace_back(std::exchange(data, {}));
      }
    }
    return blobs;
  }

 private:
  absl::Status Send(const v1::BuildServerMessage& question) {
    ++counters_.round_trips;
    return stream_.Write(question) ? absl::OkStatus() : absl::CancelledError("the client has gone");
  }

  absl::StatusOr<v1::BuildClientMessage> Receive(v1::BuildClientMessage::KindCase kind) {
    v1::BuildClientMessage message;
    if (!stream_.Read(&message)) return absl::CancelledError("the client has gone");
    if (message.kind_case() != kind)
      return absl::InvalidArgumentError("the client's answer does not fit the question");
    return message;
  }

  BuildStream& stream_;
  Counters& counters_;
};

class RpcService final : public v1::Cubind::Service {
 public:
  RpcService(cubind::Service& service, Lifecycle& lifecycle, Gate& gate)
      : service_(service), lifecycle_(lifecycle), gate_(gate) {}

  grpc::Status Compile(grpc::ServerContext* context, const v1::CompileRequest* request,
                       v1::BuildResponse* response) override {
    return Handle(*context, Access::kBuild, [&] {
      v1::BuildRequest build;
      *build.mutable_compile() = *request;
      UnaryPeer peer(*context);
      return Deliver(service_.Build(build, TermsOf(*context), peer), response);
    });
  }

  grpc::Status Link(grpc::ServerContext* context, const v1::LinkRequest* request,
                    v1::BuildResponse* response) override {
    return Handle(*context, Access::kBuild, [&] {
      v1::BuildRequest build;
      *build.mutable_link() = *request;
      UnaryPeer peer(*context);
      return Deliver(service_.Build(build, TermsOf(*context), peer), response);
    });
  }

  grpc::Status Lookup(grpc::ServerContext* context, const v1::BuildRequest* request,
                      v1::LookupResponse* response) override {
    return Handle(*context, Access::kBuild,
                  [&] { return Deliver(service_.Lookup(*request), response); });
  }

  grpc::Status Build(grpc::ServerContext* context, BuildStream* stream) override {
    return Handle(*context, Access::kBuild, [&]() -> absl::Status {
      v1::BuildClientMessage first;
      if (!stream->Read(&first) || !first.has_start())
        return absl::InvalidArgumentError("a build begins with `start`");
      StreamPeer peer(*context, *stream, service_.counters());
      v1::BuildServerMessage last;
      CUBIND_RETURN_IF_ERROR(
          Deliver(service_.Build(first.start(), TermsOf(*context), peer), last.mutable_response()));
      stream->WriteLast(last, {});
      return absl::OkStatus();
    });
  }

  grpc::Status GetStats(grpc::ServerContext* context, const v1::GetStatsRequest* /*request*/,
                        v1::Stats* response) override {
    return Handle(*context, Access::kRead,
                  [&] { return Deliver<v1::Stats>(service_.GetStats(), response); });
  }

  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* /*request*/,
                        v1::Description* response) override {
    return Handle(*context, Access::kRead,
                  [&] { return Deliver<v1::Description>(service_.Describe(), response); });
  }

  grpc::Status Explain(grpc::ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return Handle(*context, Access::kAdminister, [&] {
      return Deliver<v1::ExplainResponse>(service_.Explain(*request), response);
    });
  }

  grpc::Status Warm(grpc::ServerContext* context, const v1::WarmRequest* request,
                    grpc::ServerWriter<v1::WarmProgress>* writer) override {
    return Handle(*context, Access::kAdminister, [&] {
      return cubind::Warm(
          service_, *request, [&](const v1::WarmProgress& progress) { writer->Write(progress); },
          [&] { return context->IsCancelled() || lifecycle_.is_stopping(); });
    });
  }

  grpc::Status Clear(grpc::ServerContext* context, const v1::ClearRequest* /*request*/,
                     v1::ClearResponse* response) override {
    return Handle(*context, Access::kAdminister,
                  [&] { return Deliver(service_.Clear(), response); });
  }

  grpc::Status Stop(grpc::ServerContext* context, const v1::StopRequest* /*request*/,
                    v1::StopResponse* /*response*/) override {
    return Handle(*context, Access::kAdminister, [&] {
      lifecycle_.RequestStop();
      return absl::OkStatus();
    });
  }

 private:
  enum class Access { kRead, kBuild, kAdminister };

  // Every RPC passes through here.
  template <typename Body>
  grpc::Status Handle(const grpc::ServerContext& context, Access access, Body body) {
    const absl::Status admitted = gate_.Admit(
        access == Access::kAdminister ? Gate::Role::kAdministrator : Gate::Role::kClient,
        MetadataOf(context, "authorization"));
    if (!admitted.ok()) return ToGrpc(admitted);
    if (access == Access::kBuild) ++service_.counters().round_trips;
    const Lifecycle::Activity activity(lifecycle_);
    return ToGrpc(body());
  }

  cubind::Service& service_;
  Lifecycle& lifecycle_;
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRpcService(Service& service, Lifecycle& lifecycle, Gate& gate) {
  return std::make_unique<RpcService>(service, lifecycle, gate);
}

}  // namespace cubind
