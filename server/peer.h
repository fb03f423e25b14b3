#pragma once

#include <cstdint>
#include <functional>
#include <string>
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
  virtual bool IsGone() const { return false; }
};

}  // namespace cubind
