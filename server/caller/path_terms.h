#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/manifest/path_condition.h"
#include "server/caller/real_paths.h"
#include "server/tool/name_traces.h"

// What must be true of another caller's paths, beyond the files that are there, for a compile's
// result to be that caller's too.

namespace cubind {

// The compiler may have reached the files of one folder from a folder around it, as with
// `#include "inc/x.h"` beside `-Iinc`, or by an absolute name. The manifest has them under the
// inner folder's name alone, so the two must be one folder for every caller.
struct Alias {
  // Both are virtual paths.
  std::string inner;
  std::string outer;
};

// `texts` are all that the compile read.
std::vector<Alias> AliasesOf(const RealPaths& paths, const records::Recipe& recipe,
                             absl::Span<const absl::string_view> texts);

struct HeldNames {
  std::vector<PathCondition> of_client;
  std::vector<PathCondition> of_toolkit;
  // The client gave no real names, and a virtual one may be in the result.
  bool is_virtual = false;
  bool may_clash = false;  // As in Verdict.
};

// The names that reached the result.
HeldNames HeldNamesOf(const Job& job, const RealPaths& paths, const records::Recipe& recipe,
                      absl::Span<const Alias> aliases, const NameTraces& traces);

}  // namespace cubind
