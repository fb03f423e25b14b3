#include "client/agent/programs/tool.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"

namespace cubind::agent {

#define KNOWN_TOOL(name, ...) \
  namespace name {            \
  Tool Describe();            \
  }
#include "known_tools.inc"
#undef KNOWN_TOOL

const Tool* FindTool(const std::string& wanted) {
  static const auto& tools = *new std::map<std::string, Tool>{
#define KNOWN_TOOL(name, ...) {#name, name::Describe()},
#include "known_tools.inc"
  };
  const auto found = tools.find(wanted);
  return found == tools.end() ? nullptr : &found->second;
}

std::vector<ToolOption> OptionTable(absl::Span<const ToolOption> with_roles,
                                    absl::string_view switches, absl::string_view settings) {
  std::vector<ToolOption> table(with_roles.begin(), with_roles.end());
  for (const bool takes_value : {false, true}) {
    for (const absl::string_view names :
         absl::StrSplit(takes_value ? settings : switches, ' ', absl::SkipEmpty())) {
      table.push_back(
          {names.substr(0, names.find('/')), names.substr(names.find('/') + 1), takes_value});
    }
  }
  return table;
}

std::optional<OptionWord> Tool::ReadOption(absl::string_view word) const {
  if (reads_as_gcc) {
    // The first that fits, so a table has the longer of two names first.
    for (const ToolOption& option : options) {
      absl::string_view rest = word.substr(1);
      if (!absl::ConsumePrefix(&rest, option.short_name)) continue;
      if (rest.empty()) return OptionWord{&option};
      if (option.takes_value) return OptionWord{&option, std::string(rest)};
    }
    return std::nullopt;
  }
  const bool is_long = absl::ConsumePrefix(&word, "--");
  if (!is_long) word.remove_prefix(1);
  const absl::string_view name = word.substr(0, word.find('='));
  for (const ToolOption& option : options) {
    if (name != (is_long ? option.name : option.short_name)) continue;
    if (name == word) return OptionWord{&option};
    if (!option.takes_value) return std::nullopt;
    return OptionWord{&option, std::string(word.substr(name.size() + 1))};
  }
  // A few letters take their value with no sign between, as in -O3 and -Iinclude.
  const bool has_number = word.size() > 1 && word.find_first_not_of("0123456789", 1) == word.npos;
  if (is_long || word.empty() || !absl::StrContains(has_number ? "IDULlOtm" : "IDULl", word[0])) {
    return std::nullopt;
  }
  for (const ToolOption& option : options) {
    if (option.short_name == word.substr(0, 1))
      return OptionWord{&option, std::string(word.substr(1))};
  }
  return std::nullopt;
}

bool IsSourceName(absl::string_view path) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{".cu", ".c", ".cc", ".cxx", ".cpp", ".ptx", ".i", ".ii"},
      [&](const char* suffix) { return absl::EndsWith(path, suffix); });
}

bool IsInputName(absl::string_view path) {
  return IsSourceName(path) || absl::EndsWith(path, ".o");
}

std::string WithSuffix(absl::string_view path, absl::string_view suffix) {
  const absl::string_view name = FileNameOf(path);
  return absl::StrCat(FolderOf(path), name.substr(0, name.rfind('.')), suffix);
}

}  // namespace cubind::agent
