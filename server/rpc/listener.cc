#include "server/rpc/listener.h"

#include <fcntl.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <mutex>
#include <thread>

#include "absl/synchronization/notification.h"
#include "base/net/listening_socket.h"
#include "server/rpc/credentials.h"
#include "server/rpc/health.h"
#include "server/rpc/rpc_service.h"

namespace cubind {
namespace {

// Room for a request's own fields beside its files.
constexpr uint64_t kMessageOverhead = uint64_t{16} << 20;

void Configure(grpc::ServerBuilder& builder, const Limits& limits, const Address& address) {
  builder.SetMaxReceiveMessageSize(
      static_cast<int>(std::min<uint64_t>(limits.max_request_size + kMessageOverhead, INT_MAX)));
  // A long job is a silent call. Pings find the clients that froze or vanished during one.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 40'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  if (address.scheme != Address::Scheme::kUnix) {
    // Clients connect again, and so find new replicas and meet new certificates. Calls go on.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 300'000);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  } else {
    // There is no bandwidth to probe for.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  }
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // With the default of 2, a busy server starts and ends a thread for most calls.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 32);
}

}  // namespace

Listener::Listener(const Address& address, bool is_private, const Security& security,
                   Lifecycle& lifecycle, Counters& counters)
    : address_(address),
      lifecycle_(lifecycle),
      gate_(security, is_private ? address.path : "", counters) {}

Listener::~Listener() {
  if (server_) Drain(absl::Now());
}

void Listener::Prepare() {
  static std::once_flag once;
  std::call_once(once, [] {
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc_init();
    // The first request would wait for them.
    v1::BuildRequest::descriptor();
  });
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const Address& address,
                                                          std::optional<gid_t> group,
                                                          const Security& security,
                                                          Service& service, Lifecycle& lifecycle) {
  Prepare();
  const std::string failure = "cannot listen on " + address.ToString();
  const bool is_unix = address.scheme == Address::Scheme::kUnix;
  std::unique_ptr<Listener> listener(
      new Listener(address, is_unix && !group, security, lifecycle, service.counters()));
  absl::StatusOr<std::vector<UniqueFd>> sockets =
      is_unix ? listener->ClaimSocket() : ListenOnHost(listener->address_);
  if (!sockets.ok()) return WithContext(sockets.status(), failure);
  // The daemon's umask has kept it private so far.
  if (is_unix && group) CUBIND_RETURN_IF_ERROR(listener->ShareSocket(*group));

  grpc::ServerBuilder builder;
  Configure(builder, service.config().limits, address);
  listener->credentials_ =
      MakeCredentials(security, address.scheme == Address::Scheme::kTls, listener->gate_);
  const std::shared_ptr<grpc::experimental::ExternalConnectionAcceptor> entrance =
      builder.experimental().AddExternalConnectionAcceptor(
          grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
          listener->credentials_);
  listener->rpc_service_ = MakeRpcService(service, lifecycle, listener->gate_);
  builder.RegisterService(listener->rpc_service_.get());
  listener->health_service_ = MakeHealthService(lifecycle);
  builder.RegisterService(listener->health_service_.get());
  listener->server_ = builder.BuildAndStart();
  if (!listener->server_) return absl::UnavailableError(failure + ": gRPC did not start");
  listener->acceptor_.emplace(*std::move(sockets), [entrance](int socket, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = socket;
    parameters.fd = connection;
    entrance->HandleNewConnection(&parameters);
  });
  return listener;
}

bool Listener::IsUnreachable() const {
  if (!socket_stamp_) return false;
  const std::optional<FileStamp> now = FileStamp::OfPath(address_.path);
  return !now || now->inode != socket_stamp_->inode;
}

void Listener::Drain(absl::Time deadline) {
  if (acceptor_ && socket_ && !IsUnreachable()) unlink(socket_->short_path().c_str());
  acceptor_.reset();
  // gRPC would also wait for idle clients that are slow to hang up.
  absl::Notification is_down;
  const std::jthread closer([&] {
    for (absl::Duration wait = kLastWords; !is_down.WaitForNotificationWithTimeout(wait);) {
      wait = kLastWords - lifecycle_.IdleTime();
      if (wait > absl::ZeroDuration()) continue;
      grpc_server_cancel_all_calls(server_->c_server());
      return;
    }
  });
  server_->Shutdown(absl::ToChronoTime(deadline));
  is_down.Notify();
}

absl::Status Listener::ShareSocket(gid_t group) {
  const char* path = socket_->short_path().c_str();
  if (lchown(path, -1, group) == 0 && chmod(path, 0660) == 0) return absl::OkStatus();
  return ErrnoStatus(absl::StatusCode::kInvalidArgument,
                     "--socket-group: cannot give " + address_.path +
                         " to the group, of which the daemon's user must be a member");
}

absl::StatusOr<std::vector<UniqueFd>> Listener::ClaimSocket() {
  CUBIND_ASSIGN_OR_RETURN(socket_, SocketPath::Open(address_.path));
  socket_lock_ =
      UniqueFd(open((address_.path + ".lock").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!socket_lock_.valid())
    return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot make its lock file");
  if (flock(socket_lock_.get(), LOCK_EX | LOCK_NB) != 0 || socket_->Probe().ok()) {
    return absl::UnavailableError("another daemon is already listening there");
  }
  struct stat info {};
  if (lstat(address_.path.c_str(), &info) == 0 && !S_ISSOCK(info.st_mode)) {
    return absl::InvalidArgumentError("a file that is not a socket is there");
  }
  std::vector<UniqueFd> sockets(1);
  CUBIND_ASSIGN_OR_RETURN(sockets[0], socket_->Listen());
  socket_stamp_ = FileStamp::OfPath(address_.path);
  return sockets;
}

}  // namespace cubind
