#pragma once

#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "cache/tier.h"
#include "server/caller/conversation.h"

namespace cubind {

// The bytes of one request: those that it brought, those in the cache, and those to ask for.
class CallerBlobs {
 public:
  CallerBlobs(Conversation& conversation, Tier& cache)
      : conversation_(conversation), cache_(cache) {}

  // ---- For the request's own thread ----

  // Takes a blob of the request, whether it came in full or by digest.
  absl::StatusOr<Digest> Accept(const v1::Blob& blob, absl::string_view name);
  // Notes that a job will probably need it.
  void Expect(WantedBlob blob) { unchecked_.push_back(std::move(blob)); }
  // Gets every accepted or expected blob that the cache lacks from the client.
  absl::Status UploadMissing();
  // Gets what the client has made, in order, and leaves the storing to the job.
  absl::StatusOr<std::vector<Blob>> TakeOutputs(absl::Span<const WantedBlob> wanted);
  // Stores what came from the client if there is room, so that others need not send it.
  void Share() { cache_.PutBlobsIfRoom(std::exchange(unshared_, {})); }
  // Frees those that matter for memory, once no job needs them. The making of a precompiled header
  // may still need the others.
  void DropLarge();

  // ---- For a job's thread ----

  absl::StatusOr<Blob> Fetch(const Digest& digest, absl::string_view name);
  // Stores what came from the client, once a result rests on it. Only this evicts for it.
  void Keep();

 private:
  absl::Status Upload(absl::Span<const WantedBlob> wanted);
  absl::Status Admit(absl::string_view name, uint64_t size);
  absl::Status Take(const Blob& blob, const std::optional<Digest>& named, absl::string_view name);
  std::optional<Blob> FindHeld(const Digest& digest);

  Conversation& conversation_;
  Tier& cache_;
  // Of the request's thread alone.
  std::vector<WantedBlob> unchecked_;
  std::vector<Blob> unshared_;
  uint64_t received_bytes_ = 0;

  absl::Mutex mutex_;
  absl::flat_hash_map<Digest, Blob> held_ ABSL_GUARDED_BY(mutex_);
  std::vector<Blob> unkept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
