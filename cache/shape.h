#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/blob.h"
#include "records.pb.h"

namespace cubind {

// The paths that one compile of a task looked at, as the digests of two stored v1::ProbeLists.
// Compiles that differ only in what they found there have one shape.
struct Shape {
  // A result that holds a path has a shape for each folder that it was made in.
  static constexpr int kMaxForOneTask = 128;

  // Adds the two lists to `blobs`. Returns nothing if the recipe looked at no file.
  static std::optional<Shape> Of(const records::Recipe& recipe, std::vector<Blob>& blobs);
  static std::vector<Shape> AllIn(const records::List& list);

  // How it stands in a task's list.
  std::string Item() const { return client_probes.bytes() + toolkit_probes.bytes(); }

  Digest client_probes;
  Digest toolkit_probes;
};

}  // namespace cubind
