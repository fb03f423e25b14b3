#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "tests/cluster/peers.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::Pair;

using Codes = std::map<std::string, grpc::StatusCode>;

// A depositor may call Reject too.
const std::set<std::string> kForAdministrators = {
    "/cubind.v1.Cubind/Reject", "/cubind.v1.Cubind/Explain", "/cubind.v1.Cubind/Warm",
    "/cubind.v1.Cubind/Clear",  "/cubind.v1.Cubind/Stop",    "/cubind.v1.Cubind/List",
    "/cubind.v1.Cubind/Show",   "/cubind.v1.Cubind/Remove",  "/cubind.v1.Cubind/Export",
    "/cubind.v1.Cubind/Import"};

// Sends one empty message.
grpc::StatusCode Call(const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
                      const std::string& authorization) {
  grpc::ClientContext context;
  if (!authorization.empty()) context.AddMetadata("authorization", authorization);
  grpc::CompletionQueue queue;
  const auto step = [&] {
    void* tag = nullptr;
    bool is_ok = false;
    return queue.Next(&tag, &is_ok) && is_ok;
  };
  const auto stream = grpc::GenericStub(channel).PrepareCall(&context, method, &queue);
  const grpc::Slice nothing("", 0);
  grpc::ByteBuffer message(&nothing, 1);
  stream->StartCall(&queue);
  if (step()) {
    stream->WriteLast(message, {}, &queue);
    step();
    grpc::ByteBuffer answer;
    // The status comes only once every message has been read.
    for (stream->Read(&answer, &queue); step(); stream->Read(&answer, &queue)) {
      // A watch never ends by itself.
      if (method.ends_with("/Watch")) context.TryCancel();
    }
  }
  grpc::Status status;
  stream->Finish(&status, &queue);
  step();
  return status.error_code();
}

// Calls every RPC of the proto, and those of health and reflection.
Codes CallAll(const Settings& client, const std::string& authorization) {
  Words methods = {"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch",
                   "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"};
  const auto* service = v1::Stats::descriptor()->file()->service(0);
  for (int i = 0; i < service->method_count(); ++i) {
    methods.push_back("/cubind.v1.Cubind/" + std::string(service->method(i)->name()));
  }
  const auto text = [](const std::string& path) { return path.empty() ? "" : Contents(path); };
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const auto channel = grpc::CreateCustomChannel(
      client.server.starts_with("unix:") ? client.server : client.server.substr(sizeof "tls:/"),
      client.server.starts_with("tls:")
          ? grpc::SslCredentials(
                {text(client.server_ca), text(client.client_key), text(client.client_cert)})
          : grpc::InsecureChannelCredentials(),
      arguments);
  Codes codes;
  for (const std::string& method : methods) codes[method] = Call(channel, method, authorization);
  return codes;
}

// The RPCs that were refused to a caller who reached the server and is known to it.
std::set<std::string> Denied(const Codes& codes) {
  std::set<std::string> denied;
  for (const auto& [method, code] : codes) {
    EXPECT_THAT(
        code, Not(::testing::AnyOf(grpc::UNAVAILABLE, grpc::UNAUTHENTICATED, grpc::UNIMPLEMENTED)))
        << method;
    if (code == grpc::PERMISSION_DENIED) denied.insert(method);
  }
  return denied;
}

auto AllFailWith(grpc::StatusCode code) { return Each(Pair(::testing::_, code)); }

class Security : public ::testing::Test {
 protected:
  Words Tls(Words flags) const {
    flags.insert(flags.end(), {"--listen", "tls://127.0.0.1:0", "--tls-cert", server_.cert,
                               "--tls-key", server_.key});
    return flags;
  }
  Settings ClientOf(const TestDaemon& daemon, const std::string& token = "",
                    const Authority::Issued& own = {}) const {
    return {daemon.network_address(), token, authority_.cert(), own.cert, own.key};
  }
  static absl::StatusCode Try(const Settings& client) {
    return Connection(client).GetStats().status().code();
  }

  TempFolder folder_;
  Authority authority_;
  const Authority::Issued server_ = authority_.Issue();
  const std::string tokens_ = folder_.Write("tokens", "user-secret\n");
  const std::string admins_ = folder_.Write("admins", "admin-secret\n");
};

TEST_F(Security, EveryRpcOnEveryKindOfListenerWantsAToken) {
  const Words group_socket = {"--listen", "unix:" + (folder_ / "group.sock"), "--socket-group",
                              absl::StrCat(getgid())};
  for (Words flags : {Tls({}), Words{"--listen", "tcp://127.0.0.1:0"}, group_socket}) {
    flags.insert(flags.end(), {"--token-file", tokens_, "--admin-token-file", admins_});
    TestDaemon daemon(flags);
    const Settings client = ClientOf(daemon);
    SCOPED_TRACE(client.server);
    for (const char* wrong : {"", "Bearer", "Bearer wrong-secret", "Bearer user-secre",
                              "Bearer user-secret2", "user-secret", "Basic user-secret"}) {
      EXPECT_THAT(CallAll(client, wrong), AllFailWith(grpc::UNAUTHENTICATED)) << wrong;
    }
    EXPECT_EQ(Denied(CallAll(client, "bearer user-secret")), kForAdministrators);
    EXPECT_EQ(Try(daemon.settings()), absl::StatusCode::kOk);
    // The last of these calls is Stop.
    EXPECT_THAT(Denied(CallAll(client, "Bearer admin-secret")), IsEmpty());
    const Finished end = daemon.process().Wait();
    EXPECT_EQ(end.code, 0);
    EXPECT_THAT(end.err, Not(HasSubstr("-secre")));
  }
}

TEST_F(Security, EveryRpcWantsACertificateOfTheRightAuthority) {
  TestDaemon daemon(Tls({"--tls-client-ca", authority_.cert()}));
  Authority other;
  Settings plaintext = ClientOf(daemon);
  plaintext.server.replace(0, 3, "tcp");
  for (const Settings& client :
       {ClientOf(daemon), ClientOf(daemon, "", other.Issue()), plaintext}) {
    EXPECT_THAT(CallAll(client, ""), AllFailWith(grpc::UNAVAILABLE));
    EXPECT_THAT(Connection(client).GetStats(), FailsWith(absl::StatusCode::kUnavailable, "TLS"));
  }
  const Settings known = ClientOf(daemon, "", authority_.Issue());
  EXPECT_EQ(Denied(CallAll(known, "")), kForAdministrators);
  Connection connection(known);
  EXPECT_THAT(Build(connection, For(Text(kSaxpy))), HasCode(Directly(Text(kSaxpy)).cubin));
}

TEST_F(Security, AClientChecksTheServersAuthorityAndName) {
  const Authority::Issued named = authority_.Issue("DNS:localhost");
  TestDaemon daemon({"--listen", "tls://127.0.0.1:0", "--tls-cert", named.cert, "--tls-key",
                     named.key, "--token-file", tokens_});
  Settings client = ClientOf(daemon, "user-secret");
  EXPECT_EQ(Try(client), absl::StatusCode::kUnavailable);
  client.server.replace(sizeof "tls:/", std::strlen("127.0.0.1"), "localhost");
  EXPECT_EQ(Try(client), absl::StatusCode::kOk);
  const Authority other;
  for (const std::string& ca : {other.cert(), std::string()}) {
    client.server_ca = ca;
    EXPECT_EQ(Try(client), absl::StatusCode::kUnavailable);
  }
  client.server_ca = tokens_;
  EXPECT_THAT(Connection(client).GetStats(),
              FailsWith(absl::StatusCode::kInvalidArgument, "--server-ca"));
}

TEST_F(Security, ASocketThatOthersCanReachGrantsNoAdministration) {
  const std::string path = folder_ / "daemon.sock";
  {
    const TestDaemon shared({"--listen", "unix:" + path, "--socket-group", absl::StrCat(getgid())});
    struct stat info {};
    ASSERT_EQ(stat(path.c_str(), &info), 0);
    EXPECT_EQ(info.st_mode & 0777, 0660);
    EXPECT_EQ(Denied(CallAll({"unix:" + path}, "")), kForAdministrators);
    EXPECT_TRUE(Connection(shared.settings()).Clear().ok());
  }
  const TestDaemon own({"--listen", "unix:" + path});
  EXPECT_TRUE(Connection({"unix:" + path}).Clear().ok());
  ASSERT_EQ(chmod(path.c_str(), 0666), 0);
  EXPECT_EQ(Denied(CallAll({"unix:" + path}, "")), kForAdministrators);
}

TEST_F(Security, TokensChangeWithoutARestartHoweverTheFileIsSaved) {
  TestDaemon daemon(Tls({"--token-file", tokens_}));
  Connection old(ClientOf(daemon, "\xef\xbb\xbfuser-secret\r"));
  EXPECT_TRUE(old.GetStats().ok());
  using std::string_literals::operator""s;
  for (const auto& [text, token] : std::vector<std::pair<std::string, std::string>>{
           {"\xef\xbb\xbfone\r\n", "one"},
           {"# for the tests\r\n\r\n  first \r\n\ttwo", "two"},
           {"\xff\xfes\0i\0x\0\r\0\n\0"s, "six"},
           {"\xfe\xff\0#\x20\xac\0\n\0n\0e\0w"s, "new"},
           {"caf\xc3\xa9\nten\n", "ten"}}) {
    folder_.Write("tokens", text);
    EXPECT_EQ(Try(ClientOf(daemon, token)), absl::StatusCode::kOk) << token;
    EXPECT_THAT(old.GetStats(), FailsWith(absl::StatusCode::kUnauthenticated, "CUBIND_TOKEN"));
    for (const char* wrong : {"", "# for the tests"}) {
      EXPECT_EQ(Try(ClientOf(daemon, wrong)), absl::StatusCode::kUnauthenticated);
    }
  }
  EXPECT_EQ(Try(ClientOf(daemon, "ten\nsix")), absl::StatusCode::kInvalidArgument);
  // A file that is gone leaves its tokens in force. An empty one lets nobody in.
  ASSERT_EQ(unlink(tokens_.c_str()), 0);
  EXPECT_EQ(Try(ClientOf(daemon, "ten")), absl::StatusCode::kOk);
  folder_.Write("tokens", "\n");
  Connection last(ClientOf(daemon, "ten"));
  EXPECT_TRUE(Eventually([&] { return absl::IsUnauthenticated(last.GetStats().status()); }));
  EXPECT_EQ(Try(ClientOf(daemon)), absl::StatusCode::kUnauthenticated);
}

TEST_F(Security, WithoutServerCaTheClientTrustsSslCertFile) {
  const TestDaemon daemon(Tls({}));
  const Words stats = {CubindProgram(), "stats", "--server", daemon.network_address()};
  EXPECT_EQ(Execute({stats, {{"SSL_CERT_FILE", authority_.cert()}}}).code, 0);
  EXPECT_EQ(Execute({stats, {{"SSL_CERT_FILE", Authority().cert()}}}).code, 3);
  EXPECT_THAT(Execute({stats, {{"SSL_CERT_FILE", tokens_}}}).err, HasSubstr("SSL_CERT_FILE"));
}

TEST_F(Security, CertificatesChangeWithoutARestartOrAGap) {
  const std::string client_ca = folder_.Write("client-ca", Contents(authority_.cert()));
  TestDaemon daemon(Tls({"--tls-client-ca", client_ca}));
  const Settings before = ClientOf(daemon, "", authority_.Issue());
  Authority next;
  const Authority::Issued renewed = next.Issue();
  const Settings after = {before.server, "", next.cert(), renewed.cert, renewed.key};
  EXPECT_EQ(Try(after), absl::StatusCode::kUnavailable);

  for (const std::string& half_done :
       {std::string("-----BEGIN CERTIFICATE-----\nMII"), "\xef\xbb\xbf" + Contents(renewed.cert)}) {
    ASSERT_TRUE(WriteFile(server_.cert, half_done).ok());
    EXPECT_EQ(Try(before), absl::StatusCode::kOk);
  }
  EXPECT_THAT(daemon.process().err(), HasSubstr("is not the key"));
  ASSERT_TRUE(WriteFile(server_.key, Contents(renewed.key)).ok());
  ASSERT_TRUE(WriteFile(client_ca, Contents(next.cert())).ok());
  EXPECT_EQ(Try(after), absl::StatusCode::kOk);
  Settings old_client = before;
  old_client.server_ca = next.cert();
  EXPECT_EQ(Try(old_client), absl::StatusCode::kUnavailable);
}

TEST_F(Security, HandshakesGoOnWhileTheCertificatesKeepChanging) {
  TestDaemon daemon(Tls({}));
  const Settings settings = ClientOf(daemon, "", authority_.Issue());
  const std::string chain = Contents(server_.cert);
  std::vector<std::jthread> clients(4);
  for (std::jthread& client : clients) {
    client = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_EQ(Try(settings), absl::StatusCode::kOk);
    });
  }
  for (int i = 0; i < Times(20, 2000); ++i) {
    ASSERT_TRUE(
        WriteFile(server_.cert, i % 2 == 0 ? chain + Contents(authority_.cert()) : chain).ok());
    ASSERT_EQ(Try(settings), absl::StatusCode::kOk);
  }
  EXPECT_THAT(daemon.process().err(), HasSubstr("reloaded the TLS certificates"));
}

TEST_F(Security, ServeRefusesWrongFlagsByNameAndShowsNoSecret) {
  // No machine has this address, so a fault here cannot open a port.
  const std::string far = "192.0.2.1:7000";
  const auto with_files = [&](const std::string& cert, const std::string& key) {
    return Words{"--listen", "tls://127.0.0.1:0", "--tls-cert", cert, "--tls-key", key};
  };
  for (const auto& [flags, complaint] : std::vector<std::pair<Words, std::string>>{
           {{"--listen", "tcp://" + far}, "--insecure"},
           {{"--listen", "tcp://" + far, "--token-file", tokens_}, "has no TLS"},
           {Tls({"--listen", "tls://" + far}), "authenticates no client"},
           {Tls({"--listen", "tls://" + far, "--admin-token-file", admins_}), "--insecure"},
           {Tls({"--listen", "tcp://" + far, "--tls-client-ca", authority_.cert()}), "--insecure"},
           {{"--listen", "tls://127.0.0.1:0"}, "--tls-cert"},
           {{"--listen", "127.0.0.1:0", "--tls-client-ca", authority_.cert()}, "tls://"},
           {with_files(tokens_, server_.key), "no certificate"},
           {with_files(server_.cert, tokens_), "no private key"},
           {with_files(server_.cert, authority_.Issue().key), "is not the key"},
           {{"--token-file", folder_ / "missing"}, "--token-file"},
           {{"--token-file", folder_.Write("empty", "# none\n")}, "has no token"},
           {{"--admin-token-file", folder_.Write("odd", "odd-secret\x01")}, "printable"},
           {{"--listen", "unix:" + (folder_ / "s"), "--socket-group", "no such"}, "no group"},
           {{"--http", "9464"}, "HOST:PORT"},
           {{"--shared-cache", "http://:url-secret@127.0.0.1:1"}, "redis://"},
           {{"--shared-cahce", "redis://:url-secret@127.0.0.1:1"}, "--shared-cahce"},
           {{"--shared-cache", "redis://127.0.0.1:1", "--shared-cache-ca", tokens_}, "rediss://"},
           {{"--shared-cache", "redis://127.0.0.1:1", "--shared-cache-secret-file", "/dev/null"},
            "is empty"}}) {
    Words words = {CubindProgram(), "serve",   "--cache-dir",    folder_ / "cache",
                   "--toolchain",   Toolkit(), "--idle-timeout", "1s"};
    words.insert(words.end(), flags.begin(), flags.end());
    const Finished run = Execute({words});
    EXPECT_EQ(run.code, 2) << run;
    EXPECT_THAT(run.err, AllOf(HasSubstr(complaint),
                               Not(::testing::ContainsRegex("(user|odd|url)-secret"))));
  }
}

}  // namespace
}  // namespace cubind::test
