// Clients and daemons of different versions work together, or say what to do.

#include <google/protobuf/unknown_field_set.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <signal.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "base/os/install_paths.h"
#include "client/service/transport.h"
#include "cubind/v1/cubind.grpc.pb.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

namespace fs = std::filesystem;
using google::protobuf::Message;

void AddFieldOfALaterVersion(Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddVarint(1000, 1);
}

v1::BuildRequest LinkRequest() {
  v1::BuildRequest request;
  request.mutable_link()->add_targets("sm_90");
  request.mutable_link()->add_fragments()->mutable_source()->mutable_text()->set_data(kSaxpy);
  return request;
}

// It has a question and fields that this version lacks, and has no `Clear`.
class OtherServer final : public v1::Cubind::Service {
 public:
  OtherServer() {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(address(), grpc::InsecureServerCredentials())
                  .RegisterService(this)
                  .BuildAndStart();
  }

  std::string address() const { return "unix:" + (folder_ / "socket"); }

  grpc::Status GetStats(grpc::ServerContext* /*context*/, const v1::GetStatsRequest* /*request*/,
                        v1::Stats* stats) override {
    stats->set_hits(7);
    AddFieldOfALaterVersion(*stats);
    return grpc::Status::OK;
  }
  grpc::Status Lookup(grpc::ServerContext* /*context*/, const v1::BuildRequest* /*request*/,
                      v1::LookupResponse* /*response*/) override {
    return grpc::Status::OK;
  }
  grpc::Status Build(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::BuildServerMessage, v1::BuildClientMessage>* stream) override {
    v1::BuildServerMessage question;
    AddFieldOfALaterVersion(question);
    stream->Write(question);
    return grpc::Status::OK;
  }

 private:
  TempFolder folder_;
  std::unique_ptr<grpc::Server> server_;
};

TEST(Versions, AClientSkipsNewFieldsAndSaysWhichSideToUpgrade) {
  const OtherServer server;
  const TempFolder cache;
  const auto run = [&](Words words) {
    words.insert(words.begin(), CubindProgram());
    return Execute({std::move(words),
                    {{"CUBIND_SERVER", server.address()}, {"CUBIND_CACHE_DIR", cache.path()}},
                    "",
                    kSaxpy});
  };
  EXPECT_THAT(run({"stats", "--json"}).out, HasSubstr("\"hits\": 7"));

  const Finished unknown_call = run({"clear"});
  EXPECT_EQ(unknown_call.code, 3);
  EXPECT_THAT(unknown_call.err, HasSubstr("older than this client; upgrade and restart it"));

  const Finished unknown_question = run({"compile", "-", "--arch", "sm_90", "-o", "-"});
  EXPECT_EQ(unknown_question.code, 3);
  EXPECT_THAT(unknown_question.err, HasSubstr("upgrade this client"));
}

TEST(Versions, AServerRefusesANewFieldThatCouldChangeTheCode) {
  const TestDaemon daemon;
  const auto transport = Transport::Open(*Address::Parse(daemon.address()), {}).value();
  using Part = Message* (*)(v1::BuildRequest&);
  for (const Part part : std::initializer_list<Part>{
           [](auto& r) -> Message* { return r.mutable_link(); },
           [](auto& r) -> Message* { return r.mutable_link()->mutable_toolchain(); },
           [](auto& r) -> Message* { return r.mutable_link()->mutable_fragments(0); },
           [](auto& r) -> Message* { return r.mutable_link()->add_fragments()->mutable_code(); },
           [](auto& r) -> Message* { return r.mutable_compile(); },
           [](auto& r) -> Message* { return r.mutable_compile()->mutable_source(); },
           [](auto& r) -> Message* { return r.mutable_compile()->mutable_source()->add_headers(); },
       }) {
    v1::BuildRequest request = LinkRequest();
    AddFieldOfALaterVersion(*part(request));
    EXPECT_THAT(transport->Lookup(request),
                FailsWith(absl::StatusCode::kInvalidArgument, "upgrade the server"));
  }

  v1::BuildRequest with_hint = LinkRequest();
  AddFieldOfALaterVersion(with_hint);
  EXPECT_TRUE(transport->Lookup(with_hint).ok());
}

TEST(Versions, ADaemonKeepsItsOwnWorkersThroughAnUpgrade) {
  const TempFolder root;
  fs::create_directories(root / "libexec/cubind");
  for (const char* file : {"libexec/cubind/cubind-daemon", "libexec/cubind/cubind-worker"}) {
    fs::copy(FindInstalledFile(file).value(), root / file);
  }
  const std::string address = "unix:" + (root / "socket");
  const Process daemon({{root / "libexec/cubind/cubind-daemon", "serve", "--toolchain", Toolkit(),
                         "--cache-dir", root / "cache", "--listen", address}});
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(daemon.err(), " is ready"); }));

  fs::remove_all(root / "libexec");
  root.Write("libexec/cubind/cubind-worker", "another version");
  ASSERT_EQ(kill(ChildrenOf(daemon.id()).at(0), SIGKILL), 0);
  // A job that meets the parent's workers as they die fails with them.
  Connection client({.server = address});
  ASSERT_TRUE(Eventually([&] { return client.Build(For(Text(kSaxpy))).ok(); }, absl::Seconds(30)));
  EXPECT_THAT(Build(client, For(Text(kSaxpy))), HasCode(Directly(Text(kSaxpy)).cubin));
}

}  // namespace
}  // namespace cubind::test
