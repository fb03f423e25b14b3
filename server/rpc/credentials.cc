// This uses gRPC's C interface. In C++, a plaintext listener cannot check a call's metadata, and
// certificates reload only through experimental classes that take a damaged file.

#include "server/rpc/credentials.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include <array>
#include <atomic>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace cubind {
namespace {

// Hands gRPC the TLS files before a handshake, if they have changed. gRPC then frees the old ones
// with no lock against another handshake's start, so connections must come from one thread.
class TlsReloader {
 public:
  explicit TlsReloader(const Security& security) : flags_(security.flags), files_(*security.tls) {}

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    *config = static_cast<TlsReloader*>(self)->NewConfig();
    return *config == nullptr ? GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED
                              : GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

 private:
  using Stamps = std::array<std::optional<FileStamp>, 3>;

  grpc_ssl_server_certificate_config* NewConfig() {
    const absl::MutexLock lock(&mutex_);
    if (std::exchange(has_started_, true) && !Reload()) return nullptr;
    const grpc_ssl_pem_key_cert_pair pair{files_.identity.key.c_str(),
                                          files_.identity.chain.c_str()};
    // gRPC aborts without authorities, even when it asks no client for a certificate.
    const std::string& authorities =
        files_.client_authorities.empty() ? files_.identity.chain : files_.client_authorities;
    return grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
  }

  bool Reload() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const Stamps stamps = {StampOf(flags_.tls_cert), StampOf(flags_.tls_key),
                           StampOf(flags_.tls_client_ca)};
    if (std::exchange(stamps_, stamps) == stamps && problem_.ok()) return false;
    if (!stamps[0] && !stamps[1] && !stamps[2]) return false;
    absl::StatusOr<TlsFiles> files = TlsFiles::Read(flags_);
    if (std::exchange(problem_, files.status()) != files.status() && !files.ok()) {
      LogError(absl::StrCat(files.status().message(), "; keeping the certificates in use"));
    }
    if (!files.ok() || *files == files_) return false;
    files_ = *std::move(files);
    LogInfo("reloaded the TLS certificates");
    return true;
  }

  // Nothing for a pipe, which cannot be read again.
  static std::optional<FileStamp> StampOf(const std::string& path) {
    struct stat info {};
    if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
    return FileStamp::Of(info);
  }

  const Config::Security flags_;
  absl::Mutex mutex_;
  TlsFiles files_ ABSL_GUARDED_BY(mutex_);
  Stamps stamps_ ABSL_GUARDED_BY(mutex_);
  absl::Status problem_ ABSL_GUARDED_BY(mutex_);
  bool has_started_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

// What gRPC's threads call back into. The atomic shows ThreadSanitizer that the gate was made
// first.
struct Callbacks {
  std::optional<TlsReloader> reloader;
  std::atomic<Gate*> gate;
};

void CheckCall(void* callbacks, grpc_auth_context* /*context*/, const grpc_metadata* metadata,
               size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
  absl::string_view authorization;
  absl::string_view client;
  for (const grpc_metadata& item : absl::MakeSpan(metadata, count)) {
    if (authorization.empty() && TextOf(item.key) == "authorization") {
      authorization = TextOf(item.value);
    }
    if (TextOf(item.key) == "cubind-client") client = TextOf(item.value);
  }
  Gate* gate = static_cast<Callbacks*>(callbacks)->gate;
  const absl::Status status = gate->Admit(Gate::Role::kClient, authorization);
  // A call with neither is more likely a probe than a client.
  if (!status.ok() && !(client.empty() && authorization.empty()))
    gate->bypasses().Note(status, client);
  done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.code()),
       std::string(status.message()).c_str());
}

// Owns C credentials. Newer versions of the base class, which are not abstract, do that themselves.
template <typename Base, bool kIsAbstract = std::is_abstract_v<Base>>
class OwnedCredentials : public Base {
 public:
  explicit OwnedCredentials(grpc_server_credentials* credentials) : Base(credentials) {}
};

template <typename Base>
class OwnedCredentials<Base, true> : public Base {
 public:
  explicit OwnedCredentials(grpc_server_credentials* credentials) : credentials_(credentials) {}
  ~OwnedCredentials() override { grpc_server_credentials_release(credentials_); }

 private:
  // Never called: CheckCall is the processor.
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

  grpc_server_credentials* const credentials_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(const Security& security, bool uses_tls,
                                                         Gate& gate) {
  if (!uses_tls && !gate.may_refuse_clients()) return grpc::InsecureServerCredentials();
  grpc_init();
  const auto callbacks = std::make_shared<Callbacks>();
  grpc_server_credentials* credentials = nullptr;
  if (uses_tls) {
    credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            security.flags.tls_client_ca.empty()
                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
            TlsReloader::Fetch, &callbacks->reloader.emplace(security)));
  } else {
    credentials = grpc_insecure_server_credentials_create();
  }
  callbacks->gate = &gate;
  if (gate.may_refuse_clients()) {
    grpc_server_credentials_set_auth_metadata_processor(credentials,
                                                        {CheckCall, nullptr, callbacks.get()});
  }
  return {new OwnedCredentials<grpc::ServerCredentials>(credentials),
          [callbacks](grpc::ServerCredentials* owned) {
            delete owned;
            grpc_shutdown();
          }};
}

}  // namespace cubind
