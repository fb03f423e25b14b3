#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/blob.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

struct WantedBlob {
  Digest digest;
  std::string name;  // For messages.
};

// The way to put questions to the client of one request. Only the request's own thread uses it.
// This base class is a client that has no files, and has said all that it will.
class Peer {
 public:
  // Told of each chunk as it arrives: its blob, and that blob's whole size if the chunk is its
  // first, else 0. Its error refuses the upload.
  using Admission = std::function<absl::Status(const WantedBlob&, uint64_t size)>;

  virtual ~Peer() = default;

  virtual absl::StatusOr<v1::Observations> AskFiles(const v1::FileQuestion& question);
  // Returns the blobs in order. The caller checks their digests.
  virtual absl::StatusOr<std::vector<Blob>> AskBlobs(absl::Span<const WantedBlob> wanted,
                                                     const Admission& admit);
  virtual absl::StatusOr<v1::Deposit> AskToRun() { return v1::Deposit(); }
  virtual bool IsGone() const { return false; }
  // Call it before that many bytes are read or copied for the response.
  virtual void AwaitRoomFor(uint64_t /*bytes*/) {}
};

// Stands in for a recipe's client. Paths that the recipe does not have count as missing. That
// guess becomes part of the new manifest, so a wrong one costs a miss and never a wrong hit.
class AbsentClient : public Peer {
 public:
  explicit AbsentClient(std::function<bool()> is_gone) : is_gone_(std::move(is_gone)) {}
  bool IsGone() const override { return is_gone_(); }

 private:
  const std::function<bool()> is_gone_;
};

}  // namespace cubind
