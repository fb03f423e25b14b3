#pragma once

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "base/manifest/manifest.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// What a client has told, within one request, about the files of one source.
class KnownFiles {
 public:
  // The first word on a path stands, so that one compile sees one state of it. A later one can
  // only add what reading it gave.
  absl::Status Add(const v1::Observations& observations);
  void Add(const std::string& path, const FileState& state);

  // Returns nothing if the client would have to be asked.
  std::optional<FileState> Find(const std::string& path, bool read) const;

 private:
  bool IsAbsentFromListing(absl::string_view path) const;

  absl::flat_hash_map<std::string, FileState> files_;
  // Names are in lower case, in case the client's file system ignores case.
  absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>> listings_;
};

}  // namespace cubind
