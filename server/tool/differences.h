#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cubind {

using NamedValues = std::map<std::string, std::string>;

// The ways in which a miss differed from a stored recipe, each in a few words of the user's.
class Differences {
 public:
  // Unless it `may_quote`, no line has a name or value that only the stored recipe has.
  explicit Differences(bool may_quote) : may_quote_(may_quote) {}

  void Add(absl::string_view line);
  // "NAME 16 → 32", or "NAME changed" for values that say nothing to people.
  void AddChange(absl::string_view name, absl::string_view before, absl::string_view after);
  void AddRemoval(absl::string_view name);
  // For a difference that follows from one that has its line.
  void AddUnspoken() { ++unspoken_; }

  // Both add "X added" and "X removed". The second never shows a value.
  void CompareSettings(const NamedValues& before, const NamedValues& after);
  void CompareContents(const NamedValues& before, const NamedValues& after);

  // Said only if nothing else is.
  void SetLastResort(absl::string_view line);
  void AppendToLast(absl::string_view text) { lines_.back().append(text.data(), text.size()); }

  bool may_quote() const { return may_quote_; }
  size_t size() const { return lines_.size() + unspoken_; }
  std::vector<std::string> Lines() const;

 private:
  void CompareNames(const NamedValues& before, const NamedValues& after);

  bool may_quote_;
  std::vector<std::string> lines_;
  size_t unspoken_ = 0;
  std::string last_resort_;
};

}  // namespace cubind
