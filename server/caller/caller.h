#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/manifest/digest_memo.h"
#include "server/caller/caller_blobs.h"
#include "server/caller/caller_files.h"
#include "server/caller/conversation.h"

namespace cubind {

class Layers;

// The client of one request, as the server knows it. A job that it started holds on to it, and can
// go on with what is known after the client has left.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  struct Terms {
    std::string name;            // Whose turn in the queue its jobs take.
    bool is_lookup = false;      // It starts no job, and takes no question.
    bool is_background = false;  // Its jobs yield to all others.
    bool may_deposit = false;    // It is trusted with the jobs that run on clients.
    bool accepts_paths = false;  // As in v1::BuildRequest.
    int32_t utc_offset_seconds = 0;
    // Set if the request is only a guess at a later one: the files that it assumes.
    std::shared_ptr<const records::Recipe> premise;
    // Where its results are searched for and stored. Null stands for the server's own.
    std::shared_ptr<Layers> layers;
    // Equal for all calls of one user on one host with one token. Its misses are kept under this.
    std::optional<Digest> owner;
    v1::Program program;
  };

  Caller(Terms terms, Peer& peer, Tier& cache, DigestMemo& own_digests, const Limits& limits)
      : terms_(std::move(terms)),
        own_digests_(own_digests),
        conversation_{peer, limits},
        blobs_(conversation_, cache),
        files_(conversation_, blobs_) {}

  const Terms& terms() const { return terms_; }
  const Limits& limits() const { return conversation_.limits; }
  Layers& layers() const { return *terms_.layers; }
  CallerBlobs& blobs() { return blobs_; }
  CallerFiles& files() { return files_; }
  // Of the files on the server's own disk.
  DigestMemo& own_digests() { return own_digests_; }

  // For the request's own thread. Puts the jobs' questions to the client until `is_done`, which is
  // asked after each Wake.
  absl::Status ServeUntil(const std::function<bool()>& is_done);
  // For the request's own thread. Waits for as long as the client takes.
  absl::StatusOr<v1::Deposit> AskToRun() { return conversation_.peer.AskToRun(); }
  void AwaitRoomFor(uint64_t bytes) { conversation_.peer.AwaitRoomFor(bytes); }
  // From now on, a job that needs the client fails with CANCELLED.
  void Leave() { conversation_.mailbox.Close(); }
  // For any thread.
  void Wake() { conversation_.mailbox.Wake(); }

 private:
  const Terms terms_;
  DigestMemo& own_digests_;
  Conversation conversation_;
  CallerBlobs blobs_;
  CallerFiles files_;
};

}  // namespace cubind
