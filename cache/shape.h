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
  // Adds the two lists to `blobs`. Returns nothing if the recipe looked at no file.
  static std::optional<Shape> Of(const records::Recipe& recipe, std::vector<Blob>& blobs);
  static std::vector<Shape> AllIn(const records::List& list);

  // A task's list of shapes, with this one first.
  records::List PutFirstIn(const records::List& list) const;

  Digest client_probes;
  Digest toolkit_probes;
};

// The list with `item` first and only there, cut to `max_items`.
records::List WithFirst(const std::string& item, const records::List& list, int max_items);

}  // namespace cubind
