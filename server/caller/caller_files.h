#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/caller/caller_blobs.h"
#include "server/caller/conversation.h"
#include "server/caller/known_files.h"
#include "server/caller/real_paths.h"

namespace cubind {

// What is on the disk of one request's client. `source` is the position of a fragment, or 0.
class CallerFiles {
 public:
  CallerFiles(Conversation& conversation, CallerBlobs& blobs)
      : conversation_(conversation), blobs_(blobs) {}

  // ---- For the request's own thread ----

  // What the request came with. Accept takes the answers that follow.
  absl::Status AcceptOffer(const v1::Observations& offer);
  absl::Status Accept(const v1::Observations& observations);
  // What is at each path, with one question at most.
  absl::StatusOr<std::vector<FileState>> ObserveAll(uint32_t source, const v1::ProbeList& list);
  // The digest of that, as a manifest.
  absl::StatusOr<Digest> ManifestDigest(uint32_t source, const v1::ProbeList& list);

  // ---- For a job's thread ----

  absl::StatusOr<FileState> Observe(uint32_t source, const v1::Probe& probe);
  // The same without asking. Returns nothing if the client has not told.
  std::optional<FileState> Find(uint32_t source, const v1::Probe& probe);
  // Takes what the client has told of a path under another of its names.
  void Learn(uint32_t source, const std::string& path, const FileState& state);
  RealNames RealNamesOf(uint32_t source);
  // The digest of the source's place and of the contents that were offered.
  Digest OfferDigestOf(uint32_t source);
  // Whether each file that was read has a content that was offered.
  bool OfferCovers(uint32_t source, const records::Manifest& manifest);

 private:
  struct Offer {
    RealNames real_names;
    std::set<std::string> contents;
    Digest digest;
  };

  Conversation& conversation_;
  CallerBlobs& blobs_;
  absl::Mutex mutex_;
  absl::node_hash_map<uint32_t, KnownFiles> files_ ABSL_GUARDED_BY(mutex_);
  absl::node_hash_map<uint32_t, Offer> offers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
