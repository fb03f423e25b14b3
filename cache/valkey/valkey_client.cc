#include "cache/valkey/valkey_client.h"

#include <algorithm>
#include <bit>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/net/host_lookup.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr absl::Duration kProbePeriod = absl::Milliseconds(500);
constexpr absl::Duration kLookUpTimeout = absl::Seconds(3);
// A miss makes several calls. At this pace they would take longer than most compiles.
constexpr absl::Duration kSlowCall = absl::Milliseconds(250);
constexpr int kMaxSlowCallsInARow = 3;
constexpr size_t kMaxIdleConnections = 32;

absl::Status TooSlow() { return absl::UnavailableError("it answers too slowly"); }

absl::Status Ping(ValkeyConnection& connection) {
  const absl::Time start = absl::Now();
  CUBIND_ASSIGN_OR_RETURN(const std::vector<ValkeyReply> replies, connection.Run({{"PING"}}));
  if (replies[0].text.starts_with("NOAUTH")) {
    return absl::UnavailableError("it wants a password (--shared-cache-password-file)");
  }
  if (replies[0].is_error) return absl::UnavailableError(replies[0].text);
  return absl::Now() - start < kSlowCall ? absl::OkStatus() : TooSlow();
}

}  // namespace

ValkeyClient::ValkeyClient(ValkeyOptions options) : options_(std::move(options)) {
  SetHealth(Reconnect());
  prober_ = std::thread(&ValkeyClient::Probe, this);
}

ValkeyClient::~ValkeyClient() {
  closing_.Notify();
  prober_.join();
}

absl::StatusOr<std::vector<ValkeyReply>> ValkeyClient::Run(
    absl::Span<const ValkeyCommand> commands) {
  CUBIND_RETURN_IF_ERROR(health());
  const absl::Time start = absl::Now();
  absl::StatusOr<std::vector<ValkeyReply>> replies = Exchange(commands);
  if (!replies.ok()) {
    ++failures_;
    SetHealth(replies.status());
    return absl::UnavailableError(replies.status().message());
  }
  if (absl::Now() - start < kSlowCall) {
    slow_calls_in_a_row_ = 0;
  } else if (++slow_calls_in_a_row_ >= kMaxSlowCallsInARow) {
    SetHealth(TooSlow());
  }
  const auto refused = std::ranges::find_if(*replies, &ValkeyReply::is_error);
  if (refused != replies->end()) return Refusal(refused->text);
  return replies;
}

absl::Status ValkeyClient::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

absl::StatusOr<std::vector<ValkeyReply>> ValkeyClient::Exchange(
    absl::Span<const ValkeyCommand> commands) {
  std::unique_ptr<ValkeyConnection> connection;
  std::string ip;
  {
    const absl::MutexLock lock(&mutex_);
    ip = ip_;
    if (!idle_.empty()) {
      connection = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  absl::StatusOr<std::vector<ValkeyReply>> replies = absl::UnavailableError("");
  if (connection) replies = connection->Run(commands);
  // The server may just have closed a connection that was idle.
  if (absl::IsUnavailable(replies.status())) {
    CUBIND_ASSIGN_OR_RETURN(connection, ValkeyConnection::Open(options_, ip));
    replies = connection->Run(commands);
  }
  const absl::MutexLock lock(&mutex_);
  if (replies.ok() && health_.ok() && idle_.size() < kMaxIdleConnections) {
    idle_.push_back(std::move(connection));
  }
  return replies;
}

absl::Status ValkeyClient::Refusal(const std::string& error) {
  if (error.starts_with("WRONGTYPE")) return absl::DataLossError(error);
  ++failures_;
  const std::string message =
      error.starts_with("MOVED")
          ? "it is one node of a cluster; name a cluster of one shard, or a proxy"
          : error.substr(0, 200);
  if (std::has_single_bit(++refusals_)) LogWarning("the shared cache refused a call: " + message);
  // After a fail-over, the host's name leads to another server.
  if (error.starts_with("READONLY")) should_reconnect_ = true;
  return error.starts_with("OOM") ? absl::ResourceExhaustedError(message)
                                  : absl::UnavailableError(message);
}

void ValkeyClient::Probe() {
  while (!closing_.WaitForNotificationWithTimeout(kProbePeriod)) {
    if (should_reconnect_.exchange(false) || !Run({{"PING"}}).ok()) SetHealth(Reconnect());
  }
}

absl::Status ValkeyClient::Reconnect() {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<std::string> ips,
                          LookUpHost(options_.url.host, kLookUpTimeout));
  absl::Status failure;
  for (const std::string& ip : ips) {
    absl::StatusOr<std::unique_ptr<ValkeyConnection>> connection =
        ValkeyConnection::Open(options_, ip);
    const absl::Status status = connection.ok() ? Ping(**connection) : connection.status();
    if (status.ok()) {
      const absl::MutexLock lock(&mutex_);
      ip_ = ip;
      idle_.clear();
      idle_.push_back(*std::move(connection));
      return status;
    }
    // An address where nothing listens says less than one that refused us.
    if (failure.ok() || absl::IsNotFound(failure)) failure = status;
  }
  return failure;
}

void ValkeyClient::SetHealth(const absl::Status& status) {
  const std::string server = "the shared cache at " + options_.url.ToString();
  const absl::Status health =
      status.ok()
          ? status
          : absl::UnavailableError(absl::StrCat("cannot use ", server, ": ", status.message()));
  const absl::MutexLock lock(&mutex_);
  if (health.code() != health_.code()) {
    if (health.ok()) {
      LogInfo("using " + server);
    } else {
      LogWarning(absl::StrCat(health.message(), "; going on without it"));
    }
  }
  health_ = health;
  slow_calls_in_a_row_ = 0;
}

}  // namespace cubind
