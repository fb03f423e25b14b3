#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "base/blob.h"
#include "client/connection.h"
#include "client/library/relay_protocol.h"

namespace cubind {

// The labelled bytes that the program has sent lately. Thread-safe.
class LabelledBlobs {
 public:
  std::optional<Blob> Find(const std::string& label);
  Blob Add(const LabelledBytes& bytes);

 private:
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Blob> blobs_ ABSL_GUARDED_BY(mutex_);
  size_t size_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Answers one request of the library's, by asking the server.
RelayReply RelayBuild(std::string_view request, Connection& connection, LabelledBlobs& known);

}  // namespace cubind
