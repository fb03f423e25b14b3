#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/limits.h"
#include "cache/result_cache.h"
#include "server/known_files.h"
#include "server/mailbox.h"
#include "server/peer.h"

namespace cubind {

// The client of one request, as the server knows it: its blobs and files. A job that it started
// holds on to it, and can go on with what is known after the client has left.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  struct Terms {
    std::string name;            // Whose turn in the queue its jobs take.
    bool is_lookup = false;      // It starts no job, and takes no question.
    bool is_background = false;  // Its jobs yield to all others.
  };

  Caller(Terms terms, Peer& peer, ResultCache& cache, const Limits& limits)
      : terms_(std::move(terms)), peer_(peer), cache_(cache), limits_(limits) {}

  const Terms& terms() const { return terms_; }

  // ---- For the request's own thread, until it calls Leave ----

  // Takes a blob of the request, whether it came in full or by digest.
  absl::StatusOr<Digest> Accept(const v1::Blob& blob, absl::string_view name);
  absl::Status Accept(const v1::Observations& observations);
  // Makes a result available as the input of a later job.
  void Hold(const Blob& blob);
  // Frees them all, once no job needs them.
  void DropBlobs();

  // Gets every accepted blob that the cache lacks from the client, and stores it.
  absl::Status UploadMissingBlobs();
  // The digest of what the client finds at these paths now.
  absl::StatusOr<Digest> ManifestDigest(uint32_t source, const v1::ProbeList& list);
  // Puts the jobs' questions to the client until `is_done`, which is asked after each Wake.
  absl::Status ServeUntil(const std::function<bool()>& is_done);
  void Leave() { mailbox_.Close(); }

  // ---- For any thread. These fail with CANCELLED if they need a client that has left ----

  absl::StatusOr<FileState> Observe(uint32_t source, const v1::Probe& probe);
  absl::StatusOr<Blob> Fetch(const Digest& digest, absl::string_view name);
  void Wake() { mailbox_.Wake(); }

 private:
  absl::Status AskFiles(const v1::FileQuestion& question);
  absl::Status Upload(absl::Span<const WantedBlob> wanted);
  absl::Status Admit(absl::string_view name, uint64_t size);
  std::optional<FileState> FindFile(uint32_t source, const v1::Probe& probe);
  std::optional<Blob> FindHeld(const Digest& digest);
  absl::Duration Patience() const;

  const Terms terms_;
  Peer& peer_;
  ResultCache& cache_;
  const Limits& limits_;
  Mailbox mailbox_;

  // Of the request's thread alone.
  std::vector<WantedBlob> unchecked_;
  std::vector<Blob> unsaved_;
  uint64_t received_bytes_ = 0;

  absl::Mutex mutex_;
  absl::node_hash_map<uint32_t, KnownFiles> files_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Digest, Blob> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
