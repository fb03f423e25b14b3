#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/manifest/manifest.h"
#include "records.pb.h"

namespace cubind {

// Writes down a job's look-ups in one place: the client's disk, or the toolkit.
class ManifestRecorder {
 public:
  // Returns the identity that the path had when it was first seen.
  uint64_t Add(const v1::Probe& probe, const FileState& state);
  // Sorted by path, so that it does not depend on how the job was run.
  records::Manifest Take();

 private:
  records::Manifest manifest_;
  absl::flat_hash_map<std::string, records::File*> by_path_;
};

}  // namespace cubind
