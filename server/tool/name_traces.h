#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "records.pb.h"

namespace cubind {

// Whether a compile's result may be linked with others, so that the names which NVRTC makes up for
// it must be its own.
bool IsLinkable(const records::Task& task);

// Whether NVRTC's random seed is in a text of symbols, such as PTX.
bool ShowsSeed(absl::string_view symbols, uint32_t seed);

// Tells which names reached the result of a compile: from its code, and from the texts that it was
// made of where the code cannot tell. In doubt a name has reached it.
class NameTraces {
 public:
  // `outputs` are those of `entry`, in order. All arguments must outlive this.
  NameTraces(const records::Task& task, const records::Entry& entry,
             std::vector<absl::string_view> outputs, std::vector<absl::string_view> texts);

  // Whether the code has these bytes, as a string or in a symbol.
  bool Shows(absl::string_view bytes) const;
  // Whether the name of a file may have reached the code in a form that Shows cannot find, such as
  // sizeof(__FILE__), a hash of it, or anything in LTO-IR.
  bool MayHideFileNames() const;
  // Whether it has a name made of this seed, which could meet the same name in a link.
  bool MayClash(uint32_t seed) const;

 private:
  bool IsOpaque() const;

  const records::Task& task_;
  const records::Entry& entry_;
  const std::vector<absl::string_view> outputs_;
  const std::vector<absl::string_view> texts_;
};

}  // namespace cubind
