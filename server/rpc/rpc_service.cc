#include "server/rpc/rpc_service.h"

#include <grpcpp/server.h>

#include <mutex>
#include <new>
#include <optional>
#include <system_error>

#include "base/message.h"
#include "base/net/daemon_mark.h"
#include "base/net/metadata_names.h"
#include "base/os/hard_limits.h"
#include "cubind/v1/cubind.grpc.pb.h"
#include "server/admin/entries.h"
#include "server/admin/explain.h"
#include "server/admin/export.h"
#include "server/admin/import.h"
#include "server/admin/status.h"
#include "server/admin/warm.h"
#include "server/rpc/response_budget.h"

namespace cubind {
namespace {

using CallLayers = const std::shared_ptr<Layers>&;
using BuildStream = grpc::ServerReaderWriter<v1::BuildServerMessage, v1::BuildClientMessage>;

// A status travels in 8 KiB of metadata, at up to three bytes for each of its own.
constexpr size_t kMaxStatusMessage = 2000;
constexpr size_t kMaxNoticeBytes = 1200;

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

std::string ClientOf(const grpc::ServerContext& context) {
  const absl::string_view name = MetadataOf(context, "cubind-client");
  return name.empty() ? context.peer() : std::string(name);
}

std::optional<Digest> OwnerOf(const grpc::ServerContext& context) {
  const absl::string_view owner = MetadataOf(context, kOwnerMetadata);
  if (owner.empty()) return std::nullopt;
  return Hasher()
      .Field("owner", owner)
      .Field("token", MetadataOf(context, "authorization"))
      .Finish();
}

Caller::Terms TermsOf(const grpc::ServerContext& context, CallLayers layers) {
  return {.name = ClientOf(context), .layers = layers, .owner = OwnerOf(context)};
}

// `doctor` gives those that do not fit.
void AddNotices(const std::vector<std::string>& notices, grpc::ServerContext& context) {
  constexpr size_t kOverhead = 50;
  size_t room = kMaxNoticeBytes;
  for (const std::string& notice : notices) {
    if (room < 2 * kOverhead) break;
    const std::string text = notice.substr(0, room - kOverhead);
    context.AddTrailingMetadata(kNoticeMetadata, text);
    room -= text.size() + kOverhead;
  }
}

template <typename Message>
absl::Status WriteTo(grpc::ServerWriter<Message>& writer, const Message& message) {
  return writer.Write(message) ? absl::OkStatus() : absl::CancelledError("the client has gone");
}

// gRPC sends a response after its handler has returned, on the same thread. So a call's share of
// the budget ends in this hook.
class CallShares final : public grpc::Server::GlobalCallbacks {
 public:
  static ResponseBudget::Share& OfThisCall() {
    // A result in flight is in memory twice: as a message, and serialised.
    static auto& budget = *new ResponseBudget(uint64_t{160} << 20, absl::Seconds(5));
    return share_ ? *share_ : share_.emplace(budget);
  }

  void PreSynchronousRequest(grpc::ServerContext* /*context*/) override {}
  void PostSynchronousRequest(grpc::ServerContext* /*context*/) override { share_.reset(); }

 private:
  static inline thread_local std::optional<ResponseBudget::Share> share_;
};

class UnaryPeer : public Peer {
 public:
  explicit UnaryPeer(const grpc::ServerContext& context) : context_(context) {}
  bool IsGone() const override { return context_.IsCancelled(); }
  void AwaitRoomFor(uint64_t bytes) override { CallShares::OfThisCall().Grow(bytes); }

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
        // What was admitted is what the client declared.
        if (const uint64_t received = data.size() + chunk.data().size(); received > size) {
          CUBIND_RETURN_IF_ERROR(admit(wanted[blobs.size()], received));
          return absl::InvalidArgumentError("a blob has more bytes than its `blob_size`");
        }
        data.reserve(size);
        data += chunk.data();
        counters_.Add(v1::Stats::kUploadedBytesFieldNumber,
                      static_cast<double>(chunk.data().size()));
        is_midway = data.size() < size;
        if (!is_midway) blobs.emplace_back(std::exchange(data, {}));
      }
    }
    return blobs;
  }

  absl::StatusOr<v1::Deposit> AskToRun() override {
    v1::BuildServerMessage message;
    message.mutable_run();
    CUBIND_RETURN_IF_ERROR(Send(message));
    CUBIND_ASSIGN_OR_RETURN(v1::BuildClientMessage answer,
                            Receive(v1::BuildClientMessage::kDeposit));
    return std::move(*answer.mutable_deposit());
  }

 private:
  absl::Status Send(const v1::BuildServerMessage& question) {
    counters_.Add(v1::Stats::kRoundTripsFieldNumber);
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
    return Handle(*context, Access::kBuild, [&](CallLayers layers) {
      v1::BuildRequest build;
      *build.mutable_compile() = *request;
      UnaryPeer peer(*context);
      return Deliver(service_.Build(build, TermsOf(*context, layers), peer), response);
    });
  }

  grpc::Status Link(grpc::ServerContext* context, const v1::LinkRequest* request,
                    v1::BuildResponse* response) override {
    return Handle(*context, Access::kBuild, [&](CallLayers layers) {
      v1::BuildRequest build;
      *build.mutable_link() = *request;
      UnaryPeer peer(*context);
      return Deliver(service_.Build(build, TermsOf(*context, layers), peer), response);
    });
  }

  grpc::Status Lookup(grpc::ServerContext* context, const v1::BuildRequest* request,
                      v1::LookupResponse* response) override {
    return Handle(*context, Access::kBuild, [&](CallLayers layers) {
      UnaryPeer peer(*context);
      return Deliver(service_.Lookup(*request, layers, peer), response);
    });
  }

  grpc::Status Build(grpc::ServerContext* context, BuildStream* stream) override {
    return Handle(*context, Access::kBuild, [&](CallLayers layers) -> absl::Status {
      v1::BuildClientMessage first;
      if (!stream->Read(&first) || !first.has_start())
        return absl::InvalidArgumentError("a build begins with `start`");
      StreamPeer peer(*context, *stream, service_.counters());
      v1::BuildServerMessage last;
      Caller::Terms terms = TermsOf(*context, layers);
      terms.may_deposit = gate_.TakesDepositsFrom(MetadataOf(*context, "authorization"));
      CUBIND_RETURN_IF_ERROR(
          Deliver(service_.Build(first.start(), std::move(terms), peer), last.mutable_response()));
      stream->WriteLast(last, {});
      return absl::OkStatus();
    });
  }

  grpc::Status Reject(grpc::ServerContext* context, const v1::RejectRequest* request,
                      v1::RejectResponse* /*response*/) override {
    return Handle(*context, Access::kBuild, [&](CallLayers layers) {
      const absl::string_view token = MetadataOf(*context, "authorization");
      if (!gate_.TakesDepositsFrom(token) && !gate_.Admit(Gate::Role::kAdministrator, token).ok()) {
        return absl::PermissionDeniedError(
            "the server withdraws a result only for a token of --deposit-token-file or "
            "--admin-token-file");
      }
      return service_.Reject(*request, *layers, ClientOf(*context));
    });
  }

  grpc::Status Flush(grpc::ServerContext* context, const v1::FlushRequest* /*request*/,
                     v1::FlushResponse* /*response*/) override {
    return Handle(*context, Access::kBuild, [&](CallLayers layers) {
      layers->Flush();
      layers->lower();  // So that the client hears what has gone wrong with the uploads.
      return absl::OkStatus();
    });
  }

  grpc::Status GetStats(grpc::ServerContext* context, const v1::GetStatsRequest* /*request*/,
                        v1::Stats* response) override {
    return Handle(*context, Access::kRead, [&](CallLayers) {
      return Deliver<v1::Stats>(cubind::GetStats(service_), response);
    });
  }

  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                        v1::Description* response) override {
    return Handle(*context, Access::kRead, [&](CallLayers layers) {
      return Deliver<v1::Description>(cubind::Describe(service_, *layers, *request), response);
    });
  }

  grpc::Status Explain(grpc::ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    const bool sees_all =
        gate_.Admit(Gate::Role::kAdministrator, MetadataOf(*context, "authorization")).ok();
    const std::optional<Digest> owner = sees_all ? std::nullopt : OwnerOf(*context);
    return Handle(*context, owner ? Access::kRead : Access::kAdminister, [&](CallLayers layers) {
      *response = cubind::Explain(service_, *layers, *request, owner);
      return absl::OkStatus();
    });
  }

  grpc::Status Warm(grpc::ServerContext* context, const v1::WarmRequest* request,
                    grpc::ServerWriter<v1::WarmProgress>* writer) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) {
      return cubind::Warm(
          service_, layers, *request,
          [&](const v1::WarmProgress& progress) { writer->Write(progress); },
          [&] { return context->IsCancelled() || lifecycle_.is_stopping(); });
    });
  }

  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request,
                    grpc::ServerWriter<v1::ListResponse>* writer) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) {
      return ListEntries(service_, *layers, *request,
                         [&](const v1::ListResponse& part) { return WriteTo(*writer, part); });
    });
  }

  grpc::Status Show(grpc::ServerContext* context, const v1::ShowRequest* request,
                    v1::ShowResponse* response) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) {
      return Deliver(ShowEntry(service_, *layers, *request), response);
    });
  }

  grpc::Status Remove(grpc::ServerContext* context, const v1::RemoveRequest* request,
                      v1::RemoveResponse* response) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) {
      return Deliver(RemoveEntries(*layers, *request), response);
    });
  }

  grpc::Status Export(grpc::ServerContext* context, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::ExportResponse>* writer) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) -> absl::Status {
      const auto send = [&](absl::string_view bytes) {
        v1::ExportResponse piece;
        piece.set_data(bytes.data(), bytes.size());
        return WriteTo(*writer, piece);
      };
      CUBIND_ASSIGN_OR_RETURN(const auto counts, ExportPack(service_, *layers, *request, send));
      return WriteTo(*writer, counts);
    });
  }

  grpc::Status Import(grpc::ServerContext* context, grpc::ServerReader<v1::ImportRequest>* reader,
                      v1::ImportResponse* response) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) {
      const auto receive = [&](v1::ImportRequest& piece) { return reader->Read(&piece); };
      return Deliver(ImportPack(service_, *layers, receive), response);
    });
  }

  grpc::Status Clear(grpc::ServerContext* context, const v1::ClearRequest* /*request*/,
                     v1::ClearResponse* response) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers layers) {
      return Deliver(cubind::Clear(service_, *layers), response);
    });
  }

  grpc::Status Stop(grpc::ServerContext* context, const v1::StopRequest* /*request*/,
                    v1::StopResponse* /*response*/) override {
    return Handle(*context, Access::kAdminister, [&](CallLayers) {
      lifecycle_.RequestStop();
      return absl::OkStatus();
    });
  }

 private:
  enum class Access { kRead, kBuild, kAdminister };

  // Every RPC passes through here.
  template <typename Body>
  grpc::Status Handle(grpc::ServerContext& context, Access access, Body body) {
    context.AddTrailingMetadata(kDaemonMarkName, mark_);
    const absl::Status admitted = gate_.Admit(
        access == Access::kAdminister ? Gate::Role::kAdministrator : Gate::Role::kClient,
        MetadataOf(context, "authorization"));
    if (!admitted.ok()) return Conclude(context, admitted);
    if (access == Access::kBuild) service_.counters().Add(v1::Stats::kRoundTripsFieldNumber);
    const Lifecycle::Activity activity(lifecycle_);
    try {
      std::vector<std::string> notices;
      const absl::StatusOr<std::shared_ptr<Layers>> layers = LayersOf(context, notices);
      if (!layers.ok()) return ToGrpc(layers.status());
      // What it lists or removes must not be on its way, to the shared tier or from there.
      if (access == Access::kAdminister) (*layers)->Flush();
      const absl::Status status = body(*layers);
      // A server's own problems are for its operator.
      if (service_.config().on_demand && access != Access::kRead) notices = (*layers)->Problems();
      AddNotices(notices, context);
      return Conclude(context, status);
    } catch (const std::bad_alloc&) {
      return {grpc::RESOURCE_EXHAUSTED, "the daemon is out of memory"};
    } catch (const std::system_error& error) {
      absl::Status status = CheckRoomToRun();
      status.Update(absl::InternalError(error.what()));
      return ToGrpc(status);
    }
  }

  grpc::Status Conclude(grpc::ServerContext& context, const absl::Status& status) {
    if (const std::string cause = CauseOf(status); !cause.empty()) {
      context.AddTrailingMetadata(kCauseMetadata, cause);
    }
    if (!status.ok()) gate_.bypasses().Note(status, ClientOf(context));
    return ToGrpc(status);
  }

  // A daemon that was started on demand serves runs whose variables differ. Any other opens no
  // path that a client names.
  absl::StatusOr<std::shared_ptr<Layers>> LayersOf(const grpc::ServerContext& context,
                                                   std::vector<std::string>& notices) {
    const absl::string_view bytes = MetadataOf(context, kLayersMetadata);
    if (bytes.empty()) return service_.tiers().OwnLayers();
    const std::optional<v1::Layers> asked = ParseMessage<v1::Layers>(bytes);
    if (!asked) return absl::InvalidArgumentError(absl::StrCat(kLayersMetadata, " is malformed"));
    const Config& config = service_.config();
    if (config.on_demand && gate_.Admit(Gate::Role::kAdministrator, "").ok()) {
      return service_.tiers().LayersFor(*asked);
    }
    const auto is_own = [&](const std::string& pack) {
      return std::ranges::count(config.packs, pack) > 0;
    };
    if (!std::ranges::all_of(asked->packs(), is_own) ||
        (!asked->shared_cache().empty() && config.shared_cache.url.empty())) {
      notices.emplace_back(
          "`cubind serve` holds your cache folder, and goes by its own --packs and --shared-cache, "
          "not by this run's CUBIND_PACKS and CUBIND_SHARED_CACHE");
    }
    return service_.tiers().OwnLayers();
  }

  cubind::Service& service_;
  Lifecycle& lifecycle_;
  Gate& gate_;
  const std::string mark_ = MarkOf(service_.config());
};

}  // namespace

// An operator's limits are meant, and no client's to lift.
std::string MarkOf(const Config& config) {
  const std::string limits = config.on_demand ? HardLimits::OfThisProcess().ToString() : "";
  return absl::StrCat(kDaemonGeneration, limits.empty() ? "" : " ", limits);
}

std::unique_ptr<grpc::Service> MakeRpcService(Service& service, Lifecycle& lifecycle, Gate& gate) {
  static std::once_flag once;
  std::call_once(once, [] { grpc::Server::SetGlobalCallbacks(new CallShares); });
  return std::make_unique<RpcService>(service, lifecycle, gate);
}

}  // namespace cubind
