#include "server/tool/kinship.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "base/cuda/kernel_names.h"

namespace cubind {
namespace {

using Names = absl::flat_hash_set<absl::string_view>;

// What is further into a source is not looked at.
constexpr size_t kMaxText = size_t{1} << 20;

struct Vocabulary {
  Names words;
  Names kernels;
};

Vocabulary VocabularyOf(absl::string_view text) {
  text = text.substr(0, kMaxText);
  const auto is_in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  Vocabulary vocabulary;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    for (end = start; end < text.size() && is_in_word(text[end]);) ++end;
    if (end > start) vocabulary.words.insert(text.substr(start, end - start));
  }
  for (const absl::string_view kernel : KernelsIn(text)) vocabulary.kernels.insert(kernel);
  return vocabulary;
}

size_t CountCommon(const Names& a, const Names& b) {
  return std::ranges::count_if(a, [&](absl::string_view name) { return b.contains(name); });
}

}  // namespace

bool AreOneProgram(absl::string_view before, absl::string_view after, bool share_file_name) {
  const Vocabulary was = VocabularyOf(before);
  const Vocabulary is = VocabularyOf(after);
  if (!was.kernels.empty() && !is.kernels.empty()) return CountCommon(was.kernels, is.kernels) > 0;
  return share_file_name ||
         4 * CountCommon(was.words, is.words) >= 3 * std::max(was.words.size(), is.words.size());
}

}  // namespace cubind
