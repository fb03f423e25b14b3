// gRPC with nothing behind it, in a process of its own as the daemon is.

#include "benchmarks/service/bare_call.h"

#include <grpcpp/grpcpp.h>

#include <iostream>
#include <stdexcept>

#include "absl/synchronization/mutex.h"
#include "benchmarks/service/harness.h"
#include "cubind/v1/cubind.grpc.pb.h"

namespace cubind::benchmarks {
namespace {

class BareService final : public v1::Cubind::Service {
 public:
  grpc::Status Lookup(grpc::ServerContext* /*context*/, const v1::BuildRequest* /*request*/,
                      v1::LookupResponse* response) override {
    response->mutable_response()->add_results()->mutable_output()->set_data(payload_);
    return grpc::Status::OK;
  }

 private:
  const std::string payload_ = std::string(16 << 10, 'x');
};

}  // namespace

int ServeBareCalls(const std::string& socket) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  BareService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
  // The daemon's setting, which is faster than the default.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 32);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  std::cout << "ready" << std::endl;
  server->Wait();
  return 0;
}

std::function<void()> ConnectBare(const std::string& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const auto stub = std::make_shared<v1::Cubind::Stub>(
      grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments));
  return [stub] {
    grpc::ClientContext context;
    v1::LookupResponse response;
    if (!stub->Lookup(&context, {}, &response).ok()) throw std::runtime_error("a bare call failed");
  };
}

}  // namespace cubind::benchmarks
