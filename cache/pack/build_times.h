#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/digest.h"

namespace cubind {

// How long a pack's entries took to build. They are in a file beside it, since no two builds take
// the same time, and the same entries must give the same pack. They go into counters alone, so
// nobody vouches for them.
class BuildTimes {
 public:
  // It has none if the file is missing, or is something else.
  static BuildTimes Beside(const std::string& pack_path);

  // In any order, and with no call of `Of` before `Finish`.
  void Add(const Digest& key, double seconds);
  // Returns the file's bytes.
  std::string Finish();

  // 0 if it is not known.
  double Of(const Digest& key) const;

 private:
  struct Row {
    uint64_t key_start = 0;
    double seconds = 0;
  };

  std::vector<Row> rows_;
};

}  // namespace cubind
