#include "client/guest/library/local/local_options.h"

#include <algorithm>

#include "base/plain/strings.h"
#include "cubind/error.h"

namespace cubind {
namespace {

std::string_view NameOf(std::string_view word) {
  word = Trimmed(word);
  if (!word.starts_with('-')) return "";
  word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
  return word.substr(0, word.find('='));
}

}  // namespace

LocalOptions::LocalOptions(const std::vector<std::string>& given) {
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string_view word = Trimmed(given[i]);
    const std::string_view name = NameOf(word);
    const bool has_value = word.find('=') != std::string_view::npos;
    const auto value = [&]() -> std::string_view {
      if (has_value) return Trimmed(word.substr(word.find('=') + 1));
      return ++i < given.size() ? Trimmed(given[i]) : "";
    };
    if (word.find('\0') != std::string_view::npos) {
      throw Error(ErrorCode::kInvalidArgument, "an option contains a NUL byte");
    }
    if (name == "arch" || name == "gpu-architecture") {
      target = TargetOrThrow(value());
    } else if (name == "include-path" || word.starts_with("-I")) {
      include_folders.emplace_back(name == "include-path" || name == "I" ? value()
                                                                         : Trimmed(word.substr(2)));
      words.push_back("--include-path=" + include_folders.back());
    } else {
      words.push_back(given[i]);
      // What follows is another tool's option.
      const bool hands_on = !has_value && (name.starts_with('X') || name == "ptxas-options");
      if (hands_on && ++i < given.size()) words.back() += "=" + given[i];
    }
  }
}

bool LocalOptions::Has(std::initializer_list<std::string_view> names) const {
  return std::ranges::any_of(
      words, [&](const std::string& word) { return std::ranges::count(names, NameOf(word)) > 0; });
}

void LocalOptions::CheckTarget(const TargetName& wanted) const {
  if (!target || target->Text() == wanted.Text()) return;
  throw Error(ErrorCode::kInvalidArgument,
              Concat("the option -arch=", target->Text(), " contradicts the target ", wanted.Text(),
                     "; name targets in one place"));
}

TargetName TargetOrThrow(std::string_view text) {
  TargetName target = TargetName::Parse(text);
  if (!target.problem.empty()) throw Error(ErrorCode::kInvalidArgument, target.problem);
  return target;
}

}  // namespace cubind
