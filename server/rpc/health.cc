#include "server/rpc/health.h"

#include <utility>

#include "health.grpc.pb.h"
#include "server/rpc/acceptor.h"

namespace cubind {
namespace {

using Request = grpc::health::v1::HealthCheckRequest;
using Response = grpc::health::v1::HealthCheckResponse;

class HealthService final : public grpc::health::v1::Health::Service {
 public:
  explicit HealthService(const Lifecycle& lifecycle) : lifecycle_(lifecycle) {}

  grpc::Status Check(grpc::ServerContext* /*context*/, const Request* request,
                     Response* response) override {
    *response = StatusOf(*request);
    if (response->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::NOT_FOUND, "the service is cubind.v1.Cubind"};
  }

  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override {
    Response told = StatusOf(*request);
    writer->Write(told);
    for (bool is_over = false; !is_over && !context->IsCancelled();) {
      is_over = lifecycle_.AwaitStop(absl::Milliseconds(200));
      const Response now = StatusOf(*request);
      if (std::exchange(told, now).status() != now.status()) writer->Write(now);
    }
    return {grpc::UNAVAILABLE, "the server is stopping"};
  }

 private:
  Response StatusOf(const Request& request) const {
    const bool is_known = request.service().empty() || request.service() == "cubind.v1.Cubind";
    Response response;
    const bool is_serving = !lifecycle_.is_stopping() && CheckRoomForClient().ok();
    response.set_status(!is_known    ? Response::SERVICE_UNKNOWN
                        : is_serving ? Response::SERVING
                                     : Response::NOT_SERVING);
    return response;
  }

  const Lifecycle& lifecycle_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeHealthService(const Lifecycle& lifecycle) {
  return std::make_unique<HealthService>(lifecycle);
}

}  // namespace cubind
