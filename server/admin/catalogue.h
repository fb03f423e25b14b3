#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/cuda/arch.h"
#include "cache/layers/layers.h"
#include "server/tool/tool.h"

namespace cubind {

// An entry's key, and the first tier that has it.
struct Listed {
  EntryUse use;
  Tier* tier = nullptr;
};

// An entry with its recipe. Reading it does not count as a use.
struct StoredEntry {
  // Nothing if a part is gone or damaged, or its tool is unknown.
  static std::optional<StoredEntry> Read(Tier& tier, const Digest& key);

  // Whether a request to a server with that salt can come to this entry. It may still be one
  // of the Rejections.
  bool IsServed(absl::string_view salt) const;

  Digest key;
  records::Entry entry;
  records::Recipe recipe;
  const Tool* tool = nullptr;
  Tier* tier = nullptr;
};

// The digests of a recipe's inputs, and of the client's files that it read.
std::vector<std::string> SourcesOf(const Tool& tool, const records::Recipe& recipe);

// Where the recipe's entry is stored.
Digest KeyOfRecipe(const Tool& tool, const records::Recipe& recipe, absl::string_view salt);

// A v1::EntryFilter that has been checked.
class Selection {
 public:
  static absl::StatusOr<Selection> Of(const v1::EntryFilter& filter);

  // The entries of every tier that were used lately enough, each once, in the order of their keys.
  absl::StatusOr<std::vector<Listed>> Candidates(Layers& layers) const;
  bool Takes(const StoredEntry& stored) const;

 private:
  bool TakesTarget(absl::string_view targets) const;

  std::vector<Arch> targets_;
  std::vector<std::string> tools_;
  absl::Time since_ = absl::InfinitePast();
};

}  // namespace cubind
