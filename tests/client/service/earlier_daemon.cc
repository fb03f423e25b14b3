// earlier_daemon CACHE_FOLDER [--on-demand]
//
// Behaves as a daemon of an earlier generation does at its worst: it holds the folder, answers with
// wrong code, and is kept from stopping by a job that never ends.

#include <fcntl.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <sys/file.h>

#include <iostream>

#include "base/digest.h"
#include "base/net/daemon_mark.h"
#include "base/os/cache_folder.h"
#include "base/os/file.h"
#include "cubind/v1/cubind.grpc.pb.h"

namespace cubind {
namespace {

void Mark(grpc::ServerContext& context) { context.AddTrailingMetadata(kDaemonMarkName, "2"); }

class EarlierDaemon : public v1::Cubind::Service {
  grpc::Status Lookup(grpc::ServerContext* context, const v1::BuildRequest*,
                      v1::LookupResponse* found) override {
    Mark(*context);
    v1::Result& result = *found->mutable_response()->add_results();
    result.set_succeeded(true);
    result.set_origin(v1::ORIGIN_CACHE);
    result.mutable_output()->set_data("wrong code");
    result.mutable_output()->set_digest(Digest::Of("wrong code").bytes());
    return grpc::Status::OK;
  }
  grpc::Status GetStats(grpc::ServerContext* context, const v1::GetStatsRequest*,
                        v1::Stats*) override {
    Mark(*context);
    return grpc::Status::OK;
  }
  grpc::Status Stop(grpc::ServerContext*, const v1::StopRequest*, v1::StopResponse*) override {
    std::cout << "told to stop" << std::endl;
    return grpc::Status::OK;
  }
};

int Serve(const std::string& folder) {
  if (!MakePrivateFolder(folder + "/run").ok()) return 1;
  const UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY));
  if (flock(lock.get(), LOCK_EX) != 0) return 1;
  EarlierDaemon service;
  grpc::ServerBuilder()
      .AddListeningPort("unix:" + PrivateSocketOf(folder), grpc::InsecureServerCredentials())
      .RegisterService(&service)
      .BuildAndStart()
      ->Wait();
  return 0;
}

}  // namespace
}  // namespace cubind

int main(int argc, char** argv) { return argc > 1 ? cubind::Serve(argv[1]) : 2; }
