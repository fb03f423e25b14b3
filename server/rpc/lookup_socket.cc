#include "server/rpc/lookup_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <exception>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/message.h"
#include "base/plain/frame_socket.h"
#include "base/status.h"
#include "server/rpc/response_budget.h"
#include "server/rpc/rpc_service.h"

namespace cubind {
namespace {

constexpr size_t kMaxConnections = 64;
constexpr int kPatienceMs = 2'000;
// Half of what a client waits before it asks through gRPC.
constexpr absl::Duration kMaxSearchTime = absl::Milliseconds(250);

// Ends a look-up that the client will ask again through gRPC, before a result is copied from a
// shared tier or counted. Else the client would be told the wrong origin, and a hit count twice.
class SimpleHitsOnly : public Peer {
 public:
  SimpleHitsOnly(int connection, const Layers& layers) : connection_(connection), layers_(layers) {}

  void AwaitRoomFor(uint64_t bytes) override {
    bytes_ += bytes;
    const bool is_found_late = absl::Now() > std::exchange(search_end_, absl::InfiniteFuture());
    pollfd hang_up{.fd = connection_, .events = POLLRDHUP};
    if (bytes_ > ResponseBudget::kSmall || is_found_late || poll(&hang_up, 1, 0) > 0 ||
        !layers_.Problems().empty()) {
      throw std::runtime_error("left to gRPC");
    }
  }

 private:
  const int connection_;
  const Layers& layers_;
  absl::Time search_end_ = absl::Now() + kMaxSearchTime;
  uint64_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LookupSocket>> LookupSocket::Start(const std::string& path,
                                                                  Service& service,
                                                                  Lifecycle& lifecycle) {
  CUBIND_ASSIGN_OR_RETURN(const SocketPath socket, SocketPath::Open(path));
  std::vector<UniqueFd> listeners(1);
  CUBIND_ASSIGN_OR_RETURN(listeners[0], socket.Listen());
  auto result = std::make_unique<LookupSocket>(service, lifecycle);
  result->acceptor_.emplace(std::move(listeners), [self = result.get()](int, int connection) {
    self->Take(UniqueFd(connection));
  });
  return result;
}

LookupSocket::LookupSocket(Service& service, Lifecycle& lifecycle)
    : service_(service), lifecycle_(lifecycle), mark_(MarkOf(service.config())) {}

LookupSocket::~LookupSocket() {
  acceptor_.reset();
  const absl::MutexLock lock(&mutex_);
  for (const UniqueFd& connection : connections_) shutdown(connection.get(), SHUT_RDWR);
  const auto all_ended = [this]()
                             ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return connections_.empty(); };
  mutex_.Await(absl::Condition(&all_ended));
}

void LookupSocket::Take(UniqueFd connection) {
  const absl::MutexLock lock(&mutex_);
  if (connections_.size() == kMaxConnections) return;
  const auto place = connections_.insert(connections_.end(), std::move(connection));
  try {
    std::thread([this, place] {
      try {
        Converse(place->get());
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): gRPC takes over.
      }
      const absl::MutexLock ending(&mutex_);
      connections_.erase(place);
    }).detach();
  } catch (const std::system_error&) {
    connections_.erase(place);
  }
}

void LookupSocket::Converse(int connection) {
  const std::optional<std::string> hello = ReceiveFrame(connection, kPatienceMs);
  const std::optional<v1::Layers> setting = hello ? ParseMessage<v1::Layers>(*hello) : std::nullopt;
  if (!setting || !SendFrame(connection, mark_, kPatienceMs)) return;
  while (const std::optional<std::string> frame = ReceiveFrame(connection, kPatienceMs)) {
    const Lifecycle::Activity activity(lifecycle_);
    v1::BuildRequest request;
    if (lifecycle_.is_stopping() || !request.ParseFromString(*frame)) return;
    const std::shared_ptr<Layers> layers =
        hello->empty() ? service_.tiers().OwnLayers() : service_.tiers().LayersFor(*setting);
    SimpleHitsOnly peer(connection, *layers);
    const absl::StatusOr<v1::LookupResponse> response = service_.Lookup(request, layers, peer);
    if (!response.ok() || !layers->Problems().empty()) return;
    service_.counters().Add(v1::Stats::kRoundTripsFieldNumber);
    if (!SendFrame(connection, response->SerializeAsString(), kPatienceMs)) return;
  }
}

}  // namespace cubind
