#include "server/tool/name_traces.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/cuda/options.h"
#include "base/text.h"
#include "server/tool/source_text.h"

namespace cubind {
namespace {

// With more macros that stand for a file's name, one is taken to be used.
constexpr size_t kMaxMacros = 16;

bool IsRelocatable(const records::Task& task) {
  return std::ranges::any_of(task.options(), [](absl::string_view word) {
    word = absl::StripAsciiWhitespace(word);
    return !absl::EndsWith(word, "false") &&
           std::ranges::any_of(
               std::initializer_list<absl::string_view>{"-rdc", "--relocatable-device-code", "-dc",
                                                        "--device-c", "-ewp", "--extensible-whole"},
               [&](absl::string_view name) { return absl::StartsWith(word, name); });
  });
}

// These print the string that they are given. So if it matters, the code has all of it.
bool OnlyPrints(absl::string_view function) {
  for (const absl::string_view part : {"__assert", "printf", "__cccl_debug"}) {
    if (absl::StrContains(function, part)) return true;
  }
  return function == "Debug" || function == "message" || function == "precondition" ||
         function == "volatile";
}

// Follows macros that give a file's name through their definitions, to a use in code.
class MacroSearch {
 public:
  MacroSearch(std::vector<std::string> macros, bool is_print_a_use)
      : macros_(std::move(macros)), is_print_a_use_(is_print_a_use) {}

  bool FindsUse(absl::Span<const absl::string_view> texts) {
    for (size_t i = 0; i < macros_.size(); ++i) {
      const std::string macro = macros_[i];
      for (const absl::string_view text : texts) {
        if (FindWord(text, macro) != text.npos && IsUsedIn(WithoutComments(text), macro))
          return true;
      }
    }
    return false;
  }

 private:
  bool IsUsedIn(absl::string_view code, absl::string_view macro) {
    for (size_t at = FindWord(code, macro); at != code.npos; at = FindWord(code, macro, at + 1)) {
      if (!is_print_a_use_ && OnlyPrints(FunctionAround(code, at)) &&
          IsWholeArgument(code, at, macro.size())) {
        continue;
      }
      absl::string_view line = code.substr(0, at + macro.size());
      line = absl::StripLeadingAsciiWhitespace(line.substr(line.rfind('\n') + 1));
      if (!absl::ConsumePrefix(&line, "#")) return true;
      const absl::string_view directive = TakeWord(line);
      if (directive == "line" || directive == "pragma") return true;
      if (directive != "define") continue;
      const absl::string_view defined = TakeWord(line);
      if (std::ranges::count(macros_, defined) == 0) macros_.emplace_back(defined);
      if (macros_.size() > kMaxMacros) return true;
    }
    return false;
  }

  // Unlike `__FILE__[0]` and `__FILE__ + 5`.
  static bool IsWholeArgument(absl::string_view code, size_t at, size_t size) {
    const absl::string_view before = absl::StripTrailingAsciiWhitespace(code.substr(0, at));
    const absl::string_view after = absl::StripLeadingAsciiWhitespace(code.substr(at + size));
    return !before.empty() && absl::StrContains("(,\"", before.back()) && !after.empty() &&
           absl::StrContains("),\"", after.front());
  }

  std::vector<std::string> macros_;
  const bool is_print_a_use_;
};

bool HasAnonymousNamespace(absl::string_view text) {
  constexpr absl::string_view kWord = "namespace";
  const std::string code = WithoutComments(text);
  for (size_t at = FindWord(code, kWord); at != code.npos; at = FindWord(code, kWord, at + 1)) {
    const absl::string_view rest = absl::string_view(code).substr(at + kWord.size());
    if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(rest), "{")) return true;
  }
  return false;
}

}  // namespace

bool IsLinkable(const records::Task& task) {
  return absl::StartsWith(task.target(), "compute") || IsRelocatable(task) ||
         HasOption(OptionsOf(task), Option::Kind::kLto);
}

bool ShowsSeed(absl::string_view symbols, uint32_t seed) {
  // Before 12.9 the seed stands in for the process id, which is written in decimal.
  return Mentions(symbols, absl::StrCat("_", absl::Hex(seed, absl::kZeroPad8))) ||
         Mentions(symbols, absl::StrCat("_", seed));
}

NameTraces::NameTraces(const records::Task& task, const records::Entry& entry,
                       std::vector<absl::string_view> outputs, std::vector<absl::string_view> texts)
    : task_(task), entry_(entry), outputs_(std::move(outputs)), texts_(std::move(texts)) {}

bool NameTraces::Shows(absl::string_view bytes) const {
  // PTX spells a string as an array of numbers.
  const std::string numbers = absl::StrJoin(bytes, ", ", [](std::string* out, char byte) {
    absl::StrAppend(out, int{static_cast<unsigned char>(byte)});
  });
  for (int i = 0; i < entry_.outputs_size(); ++i) {
    const v1::Format format = entry_.outputs(i).format();
    if (format != v1::FORMAT_LTOIR && Mentions(outputs_[i], bytes)) return true;
    if (format == v1::FORMAT_PTX && Mentions(outputs_[i], numbers)) return true;
  }
  return std::ranges::any_of(entry_.lowered_names(), [&](const v1::LoweredName& lowered) {
    return absl::StrContains(lowered.name(), bytes);
  });
}

bool NameTraces::MayHideFileNames() const {
  std::vector<std::string> macros = {"__FILE__", "__BASE_FILE__", "__builtin_FILE",
                                     "__builtin_source_location"};
  if (IsOpaque()) macros.emplace_back("assert");
  return MacroSearch(std::move(macros), IsOpaque()).FindsUse(texts_);
}

bool NameTraces::MayClash(uint32_t seed) const {
  if (seed == 0 || !IsLinkable(task_)) return false;
  for (const v1::LoweredName& lowered : entry_.lowered_names()) {
    if (ShowsSeed(lowered.name(), seed)) return true;
  }
  // A link renames what is internal to LTO-IR, but for its kernels.
  if (IsOpaque()) {
    return std::ranges::any_of(texts_, [](absl::string_view text) {
      return Mentions(text, "__global__") && HasAnonymousNamespace(text);
    });
  }
  for (int i = 0; i < entry_.outputs_size(); ++i) {
    if (entry_.outputs(i).format() != v1::FORMAT_PTX) continue;
    const absl::string_view ptx = outputs_[i];
    if (IsRelocatable(task_)) return ShowsSeed(ptx, seed);
    // A whole program shares nothing but its kernels.
    for (size_t at = ptx.find(".entry "); at != ptx.npos; at = ptx.find(".entry ", at + 1)) {
      if (ShowsSeed(ptx.substr(at, ptx.find('(', at) - at), seed)) return true;
    }
  }
  return false;
}

bool NameTraces::IsOpaque() const {
  return std::ranges::count(entry_.outputs(), v1::FORMAT_LTOIR, &records::Output::format) > 0;
}

}  // namespace cubind
