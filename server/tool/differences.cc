#include "server/tool/differences.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/tool/plain_words.h"

namespace cubind {
namespace {

bool IsInValue(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || static_cast<unsigned char>(c) > 127;
}

// Two long values, without most of what they share at either end.
std::pair<std::string, std::string> Excerpts(absl::string_view before, absl::string_view after) {
  constexpr size_t kLong = 120;
  constexpr size_t kContext = 20;
  const size_t shorter = std::min(before.size(), after.size());
  size_t start = 0;
  size_t tail = 0;
  if (std::max(before.size(), after.size()) > kLong) {
    while (start < shorter && before[start] == after[start]) ++start;
    while (start + tail < shorter && before.rbegin()[tail] == after.rbegin()[tail]) ++tail;
  }
  start -= std::min(start, kContext);
  tail -= std::min(tail, kContext);
  const auto excerpt = [&](absl::string_view text) -> std::string {
    if (text.empty()) return "(no value)";
    size_t first = start;
    size_t end = std::min(text.size() - tail, start + 2 * kLong);
    while (first > 0 && IsInValue(text[first - 1])) --first;
    while (end < text.size() && IsInValue(text[end])) ++end;
    return absl::StrCat(first > 0 ? "…" : "", text.substr(first, end - first),
                        end < text.size() ? "…" : "");
  };
  return {excerpt(before), excerpt(after)};
}

}  // namespace

void Differences::Add(absl::string_view line) {
  std::string plain = InPlainWords(line);
  if (std::ranges::count(lines_, plain) > 0) return AddUnspoken();
  lines_.push_back(std::move(plain));
}

void Differences::AddChange(absl::string_view name, absl::string_view before,
                            absl::string_view after) {
  const auto [was, is] = Excerpts(InPlainWords(before), InPlainWords(after));
  if (was == is || IsDigest(after)) return Add(absl::StrCat(name, " changed"));
  Add(may_quote_ ? absl::StrCat(name, " ", was, " → ", is)
                 : absl::StrCat(name, " changed to ", is));
}

void Differences::AddRemoval(absl::string_view name) {
  Add(may_quote_ ? absl::StrCat(name, " removed")
                 : "the cache's result had an option or input that this lacks");
}

void Differences::CompareSettings(const NamedValues& before, const NamedValues& after) {
  for (const auto& [name, value] : after) {
    const auto old = before.find(name);
    if (old != before.end() && old->second != value) AddChange(name, old->second, value);
  }
  CompareNames(before, after);
}

void Differences::CompareContents(const NamedValues& before, const NamedValues& after) {
  for (const auto& [name, value] : after) {
    const auto old = before.find(name);
    if (old != before.end() && old->second != value) Add(name + " changed");
  }
  CompareNames(before, after);
}

void Differences::CompareNames(const NamedValues& before, const NamedValues& after) {
  for (const auto& [name, value] : after) {
    if (!before.contains(name)) Add(name + " added");
  }
  for (const auto& [name, value] : before) {
    if (!after.contains(name)) AddRemoval(name);
  }
}

void Differences::SetLastResort(absl::string_view line) {
  if (last_resort_.empty()) last_resort_ = InPlainWords(line);
}

std::vector<std::string> Differences::Lines() const {
  constexpr size_t kMaxLines = 12;
  if (lines_.empty() && !last_resort_.empty()) return {last_resort_};
  std::vector<std::string> lines = lines_;
  if (lines.size() > kMaxLines) {
    lines.resize(kMaxLines - 1);
    lines.push_back(absl::StrCat("and ", lines_.size() - lines.size(), " more differences"));
  }
  return lines;
}

}  // namespace cubind
