#include "base/options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace cubind {
namespace {

using Kind = Option::Kind;
using Names = std::initializer_list<absl::string_view>;

// An option whose argument follows '=' or is the next word.
struct ValueOption {
  Kind kind;
  absl::string_view long_name;
  absl::string_view short_name;
};

constexpr ValueOption kValueOptions[] = {
    {Kind::kTarget, "--gpu-architecture", "-arch"},
    {Kind::kIncludeFolder, "--include-path", "-I"},
    {Kind::kPreInclude, "--pre-include", "-include"},
    {Kind::kDefine, "--define-macro", "-D"},
    {Kind::kOther, "--undefine-macro", "-U"},
};

bool IsOneOf(absl::string_view name, Names names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

absl::string_view NameOf(absl::string_view word) { return word.substr(0, word.find('=')); }

absl::string_view WithoutDashes(absl::string_view name) {
  while (absl::ConsumePrefix(&name, "-")) {
  }
  return name;
}

// Whether arguments handed on to ptxas or another inner tool could name a file.
bool NamesFile(absl::string_view arguments) {
  for (absl::string_view word : absl::StrSplit(arguments, absl::ByAnyChar(" \t,="))) {
    const bool is_flag = absl::StartsWith(word, "-");
    if (absl::StrContains(word, '/') || absl::StartsWith(word, "@") ||
        (!is_flag && absl::StrContains(word, '.') && absl::ascii_isalpha(word.back()))) {
      return true;
    }
    if (is_flag && (absl::StrContains(word, "pch") ||
                    IsOneOf(WithoutDashes(word),
                            {"options-file", "optf", "apply-controls", "output-file", "o"}))) {
      return true;
    }
  }
  return false;
}

Kind KindOfFlag(absl::string_view word) {
  if (!absl::StartsWith(word, "-")) return Kind::kOther;
  const absl::string_view name = WithoutDashes(NameOf(word));
  if (IsOneOf(name, {"G", "device-debug", "lineinfo", "generate-line-info"})) return Kind::kDebug;
  if (IsOneOf(name, {"dlto", "dlink-time-opt", "lto"})) return Kind::kLto;
  if (name == "ptx") return Kind::kLinkToPtx;
  if (name == "frandom-seed") return Kind::kRandomSeed;
  if (IsOneOf(name, {"pch", "pch-dir", "create-pch", "use-pch", "time", "fdevice-time-trace",
                     "use-bundled-headers"})) {
    return Kind::kRefused;
  }
  return Kind::kOther;
}

// Consumes one option from the front of `words`.
Option ParseOne(absl::Span<const std::string>& words) {
  const auto take = [&] {
    const std::string& word = words.front();
    words.remove_prefix(1);
    return word;
  };
  const std::string typed = take();
  const absl::string_view word = absl::StripAsciiWhitespace(typed);
  const absl::string_view name = NameOf(word);

  for (const ValueOption& known : kValueOptions) {
    const bool named = name == known.long_name || name == known.short_name;
    std::string value;
    if (named && name.size() < word.size()) {
      value = std::string(word.substr(name.size() + 1));
    } else if (named && !words.empty()) {
      value = take();
    } else if (!named && known.short_name.size() == 2 && absl::StartsWith(word, known.short_name)) {
      value = std::string(word.substr(2));
    } else {
      continue;
    }
    absl::StripAsciiWhitespace(&value);
    return {known.kind, value, {absl::StrCat(known.long_name, "=", value)}};
  }

  Option option{KindOfFlag(word), "", {typed}};
  if (absl::StartsWith(name, "-X") || name == "--ptxas-options") {
    if (name.size() == word.size() && !words.empty()) option.words.push_back(take());
    if (NamesFile(absl::StrJoin(option.words, " "))) option.kind = Kind::kRefused;
  }
  return option;
}

}  // namespace

std::vector<Option> ParseOptions(absl::Span<const std::string> words) {
  std::vector<Option> options;
  while (!words.empty()) options.push_back(ParseOne(words));
  return options;
}

bool HasOption(absl::Span<const Option> options, Kind kind) {
  return std::any_of(options.begin(), options.end(),
                     [&](const Option& option) { return option.kind == kind; });
}

absl::StatusOr<std::optional<Arch>> TargetOf(absl::Span<const Option> options) {
  std::optional<Arch> target;
  for (const Option& option : options) {
    if (option.kind != Kind::kTarget) continue;
    CUBIND_ASSIGN_OR_RETURN(target, Arch::Parse(option.value));
  }
  return target;
}

absl::StatusOr<std::vector<std::string>> AcceptOptions(absl::Span<const Option> options,
                                                       const Arch& target) {
  CUBIND_ASSIGN_OR_RETURN(const std::optional<Arch> named, TargetOf(options));
  if (named && *named != target) {
    return absl::InvalidArgumentError(absl::StrCat("the option -arch=", named->Name(),
                                                   " contradicts the target ", target.Name(),
                                                   "; name targets in one place"));
  }
  std::vector<std::string> words;
  for (const Option& option : options) {
    const std::string text = absl::StrJoin(option.words, " ");
    if (option.kind == Kind::kRefused) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the option '", text, "' is refused: it would read or write a file on the server, or ",
          "(--pch and its like) decide what the service decides itself"));
    }
    if (absl::StrContains(text, '\0')) {
      return absl::InvalidArgumentError("an option contains a NUL byte");
    }
    if (option.kind == Kind::kTarget) continue;
    words.insert(words.end(), option.words.begin(), option.words.end());
  }
  return words;
}

}  // namespace cubind
