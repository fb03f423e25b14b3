#include "base/plain/option_words.h"

namespace cubind {
namespace {

constexpr std::string_view kFileOptions[] = {"options-file", "optf", "apply-controls",
                                             "output-file", "o"};

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

}  // namespace

bool NamesFile(AnyText arguments) {
  return std::ranges::any_of(Pieces(arguments, " \t,="), [](std::string_view word) {
    if (word.find('/') != std::string_view::npos || word.starts_with('@')) return true;
    if (!word.starts_with('-')) {
      return word.find('.') != std::string_view::npos && IsLetter(word.back());
    }
    word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
    return word.find("pch") != std::string_view::npos || std::ranges::count(kFileOptions, word) > 0;
  });
}

}  // namespace cubind
