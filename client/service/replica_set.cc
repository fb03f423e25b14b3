#include "client/service/replica_set.h"

#include <algorithm>
#include <future>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/net/host_lookup.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr absl::Duration kPatience = absl::Milliseconds(1'600);
// How long a replica may take to answer before the next is tried beside it, and all together.
constexpr absl::Duration kHeadStart = absl::Milliseconds(100);
constexpr absl::Duration kAllHeadStarts = absl::Milliseconds(600);
constexpr absl::Duration kAvoidance = absl::Seconds(5);
constexpr absl::Duration kNameLifetime = absl::Seconds(30);
constexpr size_t kMaxReasons = 3;

// An item without a scheme has that of the one before. A socket's path may have commas.
absl::StatusOr<std::vector<Address>> ParseList(const std::string& text) {
  std::vector<Address> addresses;
  for (const absl::string_view piece : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    std::string item(absl::StripAsciiWhitespace(piece));
    if (!addresses.empty() && !item.starts_with("unix:") && !absl::StrContains(item, "://")) {
      Address& last = addresses.back();
      if (last.scheme == Address::Scheme::kUnix) {
        absl::StrAppend(&last.path, ",", piece);
        continue;
      }
      if (last.scheme == Address::Scheme::kTls) item.insert(0, "tls://");
      if (last.scheme == Address::Scheme::kTcp && !last.IsLocal()) item.insert(0, "tcp://");
    }
    CUBIND_ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(item));
  }
  if (addresses.empty()) return Address::Parse(text).status();
  return addresses;
}

constexpr std::launch kInThreadIfAny = std::launch::async | std::launch::deferred;

// A name that cannot be looked up is left out, as long as another can.
absl::StatusOr<std::vector<Endpoint>> LookUp(const std::vector<Address>& addresses,
                                             absl::Duration timeout) {
  std::vector<std::future<absl::StatusOr<std::vector<std::string>>>> answers;
  answers.reserve(addresses.size());
  const bool is_list = addresses.size() > 1;
  for (const Address& address : addresses) {
    const bool is_name = address.scheme != Address::Scheme::kUnix && !IsIpAddress(address.host);
    answers.push_back(std::async(is_list && is_name ? kInThreadIfAny : std::launch::deferred,
                                 LookUpHost, address.host, is_list ? timeout / 2 : timeout));
  }
  std::vector<Endpoint> endpoints;
  absl::Status failure;
  for (size_t i = 0; i < addresses.size(); ++i) {
    if (addresses[i].scheme == Address::Scheme::kUnix) {
      endpoints.emplace_back(addresses[i]);
    } else if (const auto ips = answers[i].get(); ips.ok()) {
      for (const std::string& ip : *ips) endpoints.emplace_back(addresses[i], ip);
    } else {
      failure.Update(WithContext(ips.status(), Endpoint{addresses[i]}.Unreachable()));
    }
  }
  if (endpoints.empty()) return failure;
  return endpoints;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Transport>> ReplicaSet::Pick() {
  // A slow disk must not use up the replicas' time.
  CUBIND_RETURN_IF_ERROR(RpcChannel::FindOpener().status());
  const absl::Time deadline = absl::Now() + kPatience;
  CUBIND_ASSIGN_OR_RETURN(const bool is_fresh, Refresh(kNameLifetime, deadline));
  absl::StatusOr<std::shared_ptr<Transport>> transport = Race(deadline);
  if (!absl::IsUnavailable(transport.status()) || is_fresh) return transport;
  // The replicas may have moved.
  if (absl::Now() < deadline) {
    return Refresh(absl::ZeroDuration(), deadline).ok() ? Race(deadline) : transport;
  }
  const absl::MutexLock lock(&mutex_);
  looked_up_at_ = absl::InfinitePast();
  return transport;
}

size_t ReplicaSet::size() {
  const absl::MutexLock lock(&mutex_);
  return replicas_.size();
}

void ReplicaSet::ReportFailure(const Transport& transport) {
  Avoid(transport.endpoint(), &transport);
  const absl::MutexLock lock(&mutex_);
  looked_up_at_ = absl::InfinitePast();
}

absl::StatusOr<bool> ReplicaSet::Refresh(absl::Duration max_age, absl::Time deadline) {
  bool knows_replicas = false;
  {
    const absl::MutexLock lock(&mutex_);
    knows_replicas = !replicas_.empty();
    if (knows_replicas && absl::Now() - looked_up_at_ < max_age) return false;
    looked_up_at_ = absl::Now();
  }
  CUBIND_ASSIGN_OR_RETURN(const std::vector<Address> addresses, ParseList(settings_.server));
  // When the name server fails, the replicas that are known must still have time to answer.
  absl::StatusOr<std::vector<Endpoint>> endpoints =
      LookUp(addresses, (deadline - absl::Now()) / (knows_replicas ? 4 : 1));
  if (!endpoints.ok()) return knows_replicas ? absl::StatusOr<bool>(true) : endpoints.status();
  if (endpoints->size() > 1) std::ranges::shuffle(*endpoints, std::random_device());

  std::vector<Replica> replicas;  // The old ones are closed after the lock is released.
  const absl::MutexLock lock(&mutex_);
  for (const Endpoint& endpoint : *endpoints) {
    if (std::ranges::count(replicas, endpoint, &Replica::endpoint) > 0) continue;
    const auto known = std::ranges::find(replicas_, endpoint, &Replica::endpoint);
    replicas.push_back(known == replicas_.end() ? Replica{endpoint} : *known);
  }
  replicas_.swap(replicas);
  return true;
}

// Starts to connect to one replica after another, and takes the first that answers.
absl::StatusOr<std::shared_ptr<Transport>> ReplicaSet::Race(absl::Time deadline) {
  const std::vector<Endpoint> order = NextOrder();
  const absl::Duration head_start = std::min(kHeadStart, kAllHeadStarts / order.size());
  std::vector<std::shared_ptr<Transport>> connecting;
  std::vector<std::string> reasons;
  for (size_t next = 0; next < order.size() || (!connecting.empty() && absl::Now() < deadline);) {
    if (next < order.size()) {
      const Endpoint& endpoint = order[next++];
      absl::StatusOr<std::shared_ptr<Transport>> transport = TransportTo(endpoint);
      if (!transport.ok() && !absl::IsUnavailable(transport.status())) return transport;
      if (!transport.ok()) {
        reasons.emplace_back(transport.status().message());
        Avoid(endpoint, nullptr);
        continue;
      }
      connecting.insert(connecting.begin(), *std::move(transport));
    }
    // A connection makes progress only while it is awaited.
    const absl::Duration share = head_start / connecting.size();
    for (auto transport = connecting.begin(); transport != connecting.end();) {
      const absl::Status status =
          (*transport)->AwaitConnection(std::min(share, deadline - absl::Now()));
      if (status.ok()) {
        for (const auto& loser : connecting) {
          if (loser != *transport) Avoid(loser->endpoint(), nullptr);
        }
        return *transport;
      }
      if (absl::IsDeadlineExceeded(status)) {
        ++transport;
        continue;
      }
      reasons.emplace_back(status.message());
      Avoid((*transport)->endpoint(), transport->get());
      transport = connecting.erase(transport);
    }
  }
  for (const std::shared_ptr<Transport>& silent : connecting) {
    reasons.push_back(silent->endpoint().Unreachable() + ": it does not answer");
    Avoid(silent->endpoint(), nullptr);
  }
  if (reasons.size() > kMaxReasons) {
    reasons[kMaxReasons] = absl::StrCat("nor ", reasons.size() - kMaxReasons, " more");
    reasons.resize(kMaxReasons + 1);
  }
  return absl::UnavailableError(absl::StrJoin(reasons, "; "));
}

std::vector<Endpoint> ReplicaSet::NextOrder() {
  std::vector<Endpoint> order;
  std::vector<Endpoint> avoided;
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(&mutex_);
  for (const Replica& replica : replicas_) {
    (now < replica.avoided_until ? avoided : order).push_back(replica.endpoint);
  }
  if (!order.empty())
    std::rotate(order.begin(), order.begin() + turn_++ % order.size(), order.end());
  order.insert(order.end(), avoided.begin(), avoided.end());
  return order;
}

absl::StatusOr<std::shared_ptr<Transport>> ReplicaSet::TransportTo(const Endpoint& endpoint) {
  const absl::MutexLock lock(&mutex_);
  const auto replica = std::ranges::find(replicas_, endpoint, &Replica::endpoint);
  if (replica == replicas_.end()) return Transport::Open(endpoint, settings_);
  // A new one reads the certificates again, and has no back-off to wait out.
  if (!replica->transport || replica->transport->IsClosed()) {
    CUBIND_ASSIGN_OR_RETURN(replica->transport, Transport::Open(endpoint, settings_));
  }
  return replica->transport;
}

void ReplicaSet::Avoid(const Endpoint& endpoint, const Transport* to_close) {
  const absl::MutexLock lock(&mutex_);
  const auto replica = std::ranges::find(replicas_, endpoint, &Replica::endpoint);
  if (replica == replicas_.end()) return;
  replica->avoided_until = absl::Now() + kAvoidance;
  if (replica->transport.get() == to_close) replica->transport.reset();
}

}  // namespace cubind
