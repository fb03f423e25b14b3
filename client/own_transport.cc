#include "client/own_transport.h"

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/synchronization/mutex.h"
#include "base/os/cache_folder.h"
#include "base/status.h"
#include "client/grpc/grpc_transport.h"
#include "client/lookup_line.h"
#include "client/notices.h"

namespace cubind {
namespace {

class OwnTransport final : public Transport {
 public:
  OwnTransport(const Address& address, SocketPath socket, std::string client_name,
               std::string layers)
      : endpoint_(address),
        client_name_(std::move(client_name)),
        layers_(std::move(layers)),
        socket_(std::move(socket)) {
    absl::StatusOr<SocketPath> beside = SocketPath::Open(LookupSocketBeside(address.path));
    if (beside.ok()) line_.emplace(*std::move(beside), layers_);
  }

  const Endpoint& endpoint() const override { return endpoint_; }

  absl::Status AwaitConnection(absl::Duration timeout) override {
    return Forward(&Transport::AwaitConnection, timeout);
  }

  bool IsClosed() override { return !grpc().ok() || (*grpc())->IsClosed(); }

  std::optional<std::string> mark() const override {
    const absl::MutexLock lock(&mutex_);
    return mark_;
  }

  absl::StatusOr<v1::LookupResponse> Lookup(const v1::BuildRequest& request) override {
    std::optional<LookupLine::Reply> reply = line_ ? line_->Ask(request) : std::nullopt;
    if (!reply) return Forward(&Transport::Lookup, request);
    Hear(std::move(reply->mark), {});
    return std::move(reply->response);
  }

  absl::StatusOr<v1::BuildResponse> Build(v1::BuildRequest request, Responder& responder) override {
    return Forward(&Transport::Build, std::move(request), responder);
  }

  absl::StatusOr<v1::RejectResponse> Reject(const v1::RejectRequest& request) override {
    return Forward(&Transport::Reject, request);
  }

  absl::StatusOr<v1::Stats> GetStats() override { return Forward(&Transport::GetStats); }

  absl::StatusOr<v1::Description> Describe(const v1::DescribeRequest& request) override {
    return Forward(&Transport::Describe, request);
  }

  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) override {
    return Forward(&Transport::Explain, request);
  }

  absl::Status Warm(const v1::WarmRequest& request,
                    const std::function<void(const v1::WarmProgress&)>& report) override {
    return Forward(&Transport::Warm, request, report);
  }

  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request) override {
    return Forward(&Transport::List, request);
  }

  absl::StatusOr<v1::ShowResponse> Show(const v1::ShowRequest& request) override {
    return Forward(&Transport::Show, request);
  }

  absl::StatusOr<v1::RemoveResponse> Remove(const v1::RemoveRequest& request) override {
    return Forward(&Transport::Remove, request);
  }

  absl::StatusOr<v1::ExportResponse> Export(const v1::ExportRequest& request,
                                            const PackSink& sink) override {
    return Forward(&Transport::Export, request, sink);
  }

  absl::StatusOr<v1::ImportResponse> Import(v1::ImportRequest start,
                                            const PackSource& source) override {
    return Forward(&Transport::Import, std::move(start), source);
  }

  absl::StatusOr<v1::ClearResponse> Clear() override { return Forward(&Transport::Clear); }

  absl::Status Stop() override { return Forward(&Transport::Stop); }

 private:
  template <typename Method, typename... Arguments>
  std::invoke_result_t<Method, Transport&, Arguments...> Forward(Method method,
                                                                 Arguments&&... arguments) {
    CUBIND_RETURN_IF_ERROR(grpc().status());
    return std::invoke(method, **grpc(), std::forward<Arguments>(arguments)...);
  }

  const GrpcTransports::Opened& grpc() {
    absl::call_once(grpc_once_, [this] { grpc_ = OpenGrpc(); });
    return grpc_;
  }

  GrpcTransports::Opened OpenGrpc() {
    CUBIND_ASSIGN_OR_RETURN(const GrpcTransports* transports, FindGrpcTransports());
    return transports->open_own(endpoint_.address, std::move(socket_), client_name_,
                                {layers_, std::bind_front(&OwnTransport::Hear, this)});
  }

  void Hear(std::string mark, const std::vector<std::string>& notices) {
    for (const std::string& notice : notices) Tell(notice);
    const absl::MutexLock lock(&mutex_);
    mark_ = std::move(mark);
  }

  const Endpoint endpoint_;
  const std::string client_name_;
  const std::string layers_;
  std::optional<LookupLine> line_;
  SocketPath socket_;  // Until gRPC takes it.
  absl::once_flag grpc_once_;
  GrpcTransports::Opened grpc_;
  mutable absl::Mutex mutex_;
  std::optional<std::string> mark_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Transport> MakeOwnTransport(const Address& address, SocketPath socket,
                                            std::string client_name, std::string layers) {
  return std::make_unique<OwnTransport>(address, std::move(socket), std::move(client_name),
                                        std::move(layers));
}

}  // namespace cubind
