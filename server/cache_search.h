#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cache/result_cache.h"
#include "server/caller.h"
#include "server/job.h"

namespace cubind {

// An outcome, and how the request came by it.
struct Answer {
  std::shared_ptr<const Outcome> outcome;
  v1::Origin origin = v1::ORIGIN_UNSPECIFIED;
};

// Finds, for the jobs of one request, the entries whose files the client still has.
class CacheSearch {
 public:
  CacheSearch(ResultCache& cache, Caller& caller, const v1::BuildRequest& request);

  absl::StatusOr<std::optional<Answer>> Find(const Job& job);
  // Where the job's entry of that shape would be, given the files as they are now. Nothing if
  // the shape's lists are not in the cache, or are yet to be confirmed.
  absl::StatusOr<std::optional<Digest>> KeyOf(const Job& job, const Shape& shape);

  ResultCache& cache() { return cache_; }

  // After a look-up's miss: the lists that the client would have to confirm.
  std::vector<v1::Unconfirmed>& unconfirmed() { return unconfirmed_; }

 private:
  absl::StatusOr<std::optional<Digest>> ClientDigest(uint32_t source, const Digest& list_id);
  std::optional<Digest> ToolkitDigest(Toolchain& toolchain, const Digest& list_id);
  std::optional<Answer> Read(const Job& job, const Digest& key, bool may_change);

  ResultCache& cache_;
  Caller& caller_;
  // Nothing stands for a list that is waiting in `unconfirmed_`.
  absl::flat_hash_map<std::pair<uint32_t, Digest>, std::optional<Digest>> client_digests_;
  absl::flat_hash_map<Digest, Digest> toolkit_digests_;
  std::vector<v1::Unconfirmed> unconfirmed_;
};

}  // namespace cubind
