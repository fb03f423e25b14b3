#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/caller/caller.h"
#include "server/request/tiers.h"

namespace cubind {

// Finds, for the jobs of one request, the entries whose files the client still has.
class CacheSearch {
 public:
  CacheSearch(Tiers& tiers, Caller& caller, const v1::BuildRequest& request);

  // Goes through the tiers in order. Calls `before_remote` before it asks one that is remote.
  absl::StatusOr<std::optional<Answer>> Find(const Job& job,
                                             const std::function<void()>& before_remote);

  // After a look-up's miss: the lists that the client would have to confirm.
  std::vector<v1::Unconfirmed>& unconfirmed() { return unconfirmed_; }

 private:
  absl::StatusOr<std::optional<Answer>> FindInAll(const Job& job,
                                                  const std::function<void()>& before_remote);
  absl::StatusOr<std::optional<Answer>> FindEarlier(const Job& job);
  absl::StatusOr<std::optional<Answer>> FindInShared(Tier& shared, const Job& job,
                                                     const std::function<void()>& before_remote);
  absl::StatusOr<std::optional<Answer>> FindIn(Tier& tier, const Job& job);
  // These give the digest of what is now at the paths of a list. They give nothing if the list is
  // gone, or if a look-up cannot tell yet.
  absl::StatusOr<std::optional<Digest>> ClientDigest(Tier& tier, const Job& job, const Digest& id);
  absl::StatusOr<std::optional<Digest>> ToolkitDigest(Tier& tier, const Job& job, const Digest& id);
  std::optional<v1::ProbeList> ListOf(Tier& tier, const Digest& id);
  std::optional<Answer> Read(Tier& tier, const Job& job, const Digest& key, bool may_change);

  Tiers& tiers_;
  Caller& caller_;
  // Nothing stands for a list that is waiting in `unconfirmed_`.
  absl::flat_hash_map<std::pair<uint32_t, Digest>, std::optional<Digest>> client_digests_;
  absl::flat_hash_map<Digest, Digest> toolkit_digests_;
  std::vector<v1::Unconfirmed> unconfirmed_;
};

}  // namespace cubind
