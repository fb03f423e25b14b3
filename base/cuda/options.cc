#include "base/cuda/options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/plain/option_words.h"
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

constexpr absl::string_view kTouchesFile = "it would read or write a file on the server";

constexpr ValueOption kTarget = {Kind::kTarget, "--gpu-architecture", "-arch"};
constexpr ValueOption kValueOptions[] = {
    kTarget,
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

Option Refused(std::vector<std::string> words, absl::string_view reason) {
  return {Kind::kRefused, std::string(reason), std::move(words)};
}

Option ParseFlag(const std::string& typed, absl::string_view word) {
  const absl::string_view name = absl::StartsWith(word, "-") ? WithoutDashes(NameOf(word)) : "";
  if (IsOneOf(name, {"pch", "pch-dir", "create-pch", "use-pch"})) {
    return Refused({typed}, "the service makes and checks precompiled headers itself");
  }
  if (IsOneOf(name, {"time", "fdevice-time-trace", "use-bundled-headers"})) {
    return Refused({typed}, kTouchesFile);
  }
  const Kind kind = IsOneOf(name, {"G", "device-debug", "lineinfo", "generate-line-info"})
                        ? Kind::kDebug
                    : IsOneOf(name, {"dlto", "dlink-time-opt"}) ? Kind::kLto
                    : name == "frandom-seed"                    ? Kind::kRandomSeed
                                                                : Kind::kOther;
  return {kind, "", {typed}};
}

std::string Take(absl::Span<const std::string>& words) {
  const std::string& word = words.front();
  words.remove_prefix(1);
  return word;
}

// NVRTC trims each word at both ends, but not what follows '='. After a one-letter name it skips
// spaces, and no other blank.
std::optional<std::string> TakeValue(const ValueOption& known, absl::string_view word,
                                     absl::Span<const std::string>& rest) {
  const absl::string_view name = NameOf(word);
  if (name == known.long_name || name == known.short_name) {
    if (name.size() < word.size()) return std::string(word.substr(name.size() + 1));
    return rest.empty() ? "" : std::string(absl::StripAsciiWhitespace(Take(rest)));
  }
  if (known.short_name.size() > 2 || !absl::ConsumePrefix(&word, known.short_name)) return {};
  return std::string(word.substr(word.find_first_not_of(' ')));
}

Option WithValue(const ValueOption& known, const std::string& value) {
  return {known.kind, value, {absl::StrCat(known.long_name, "=", value)}};
}

// Consumes one option from the front of `words`.
Option ParseOne(absl::Span<const std::string>& words) {
  const std::string typed = Take(words);
  const absl::string_view word = absl::StripAsciiWhitespace(typed);
  for (const ValueOption& known : kValueOptions) {
    if (const auto value = TakeValue(known, word, words)) return WithValue(known, *value);
  }

  Option option = ParseFlag(typed, word);
  const absl::string_view name = NameOf(word);
  const bool is_handed_on = absl::StartsWith(name, "-X") || name == "--ptxas-options";
  if (!is_handed_on && !IsOneOf(WithoutDashes(name), {"dopt", "maxrregcount"})) return option;
  if (name == word && !words.empty()) {
    option.words.push_back(Take(words));
  } else if (word.size() <= name.size() + 1) {
    // It would take the next option that the service adds for its argument.
    return Refused({typed}, "it lacks its argument");
  }
  const bool names_file = is_handed_on && NamesFile(absl::StrJoin(option.words, " "));
  return names_file ? Refused(std::move(option.words), kTouchesFile) : option;
}

Option ParseOneOfLink(absl::Span<const std::string>& words) {
  const std::string word = Take(words);
  if (const auto target = TakeValue(kTarget, word, words)) return WithValue(kTarget, *target);
  if (HandsLinkerAFile(word)) return Refused({word}, kTouchesFile);
  if (AsksLinkerForLto(word)) return {Kind::kLto, "", {word}};
  return {AsksLinkerForPtx(word) ? Kind::kLinkToPtx : Kind::kOther, "", {word}};
}

}  // namespace

std::vector<Option> ParseOptions(absl::Span<const std::string> words) {
  std::vector<Option> options;
  while (!words.empty()) options.push_back(ParseOne(words));
  return options;
}

std::vector<Option> ParseLinkOptions(absl::Span<const std::string> words) {
  std::vector<Option> options;
  while (!words.empty()) options.push_back(ParseOneOfLink(words));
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
      return absl::InvalidArgumentError(
          absl::StrCat("the option '", text, "' is refused: ", option.value));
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
