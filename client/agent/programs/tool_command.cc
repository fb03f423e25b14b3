#include "client/agent/programs/tool_command.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/os/file.h"
#include "base/status.h"
#include "client/agent/programs/tool_environment.h"

namespace cubind::agent {
namespace {

using enum ToolOption::Role;
using Words = std::vector<std::string>;

constexpr uint64_t kMaxOptionsFileSize = uint64_t{1} << 20;
constexpr size_t kMaxOptionsFiles = 64;

absl::Status Unserved(absl::string_view reason) { return absl::UnimplementedError(reason); }

// Splits as nvcc does. In a file, quotes only hold a word together; in a variable they stay in it.
absl::StatusOr<Words> SplitWords(absl::string_view text, bool is_file) {
  Words words;
  bool is_in_word = false;
  bool is_quoted = false;
  for (const char c : text) {
    const bool is_space = c == ' ' || (is_file && (c == '\t' || c == '\r' || c == '\n'));
    if (c == '\\' || (absl::ascii_iscntrl(c) && (is_quoted || !is_space))) {
      return Unserved("escapes or control characters in options");
    }
    if (c == '"') is_quoted = !is_quoted;
    const bool was_in_word = std::exchange(is_in_word, is_quoted || !is_space);
    if (is_in_word && !was_in_word) words.emplace_back();
    if (is_in_word && (c != '"' || !is_file)) words.back() += c;
  }
  if (is_quoted) return Unserved("an open quote in options");
  return words;
}

bool IsNoFileOfTheCallers(const ToolCall& call, const std::string& path) {
  struct stat info {};
  const bool is_own_to_process =
      absl::StartsWith(path, "/proc/") ||
      (absl::StartsWith(path, "/dev/") && !absl::StartsWith(path, "/dev/shm/"));
  return path == "-" || is_own_to_process ||
         (stat(FromCaller(call, path).c_str(), &info) == 0 && !S_ISREG(info.st_mode));
}

class CommandReader {
 public:
  CommandReader(const Tool& tool, const ToolCall& call) : tool_(tool), call_(call) {}

  absl::Status Read(const Words& words);
  absl::StatusOr<ToolCommand> Finish() &&;

 private:
  absl::Status Take(const ToolOption& option, const std::string& value);
  absl::Status ReadOptionsFile(const std::string& name);
  // For an option that can take a list.
  Words ItemsOf(const std::string& value) const;
  void NoteTarget(absl::string_view value);

  const Tool& tool_;
  const ToolCall& call_;
  ToolCommand command_;
  CallWords words_;
};

absl::Status CommandReader::Read(const Words& words) {
  bool may_be_value = false;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const auto first = word;
    const bool is_option = word->size() > 1 && word->front() == '-';
    std::optional<OptionWord> read = is_option ? tool_.ReadOption(*word) : std::nullopt;
    if (tool_.reads_as_gcc && word->starts_with('@')) {
      CUBIND_RETURN_IF_ERROR(ReadOptionsFile(word->substr(1)));
      continue;
    }
    if (read) {
      if (read->option->takes_value && !read->value) {
        if (word + 1 == words.end()) return Unserved(absl::StrCat(*word, " without a value"));
        read->value = *++word;
      }
      CUBIND_RETURN_IF_ERROR(Take(*read->option, read->value.value_or("")));
    } else if (is_option || (may_be_value && !IsInputName(*word))) {
      // An option of a newer CUDA or of the host compiler. What it does will be seen.
      command_.settings.push_back({kPlain, "", *word});
    } else {
      words_.inputs.push_back(*word);
      command_.settings.push_back({kInput, "input", *word});
    }
    if (const auto role = read ? read->option->role : kPlain;
        role == kPlain || role > kDependencyTarget) {
      command_.words_to_preprocess.insert(command_.words_to_preprocess.end(), first, word + 1);
    }
    may_be_value = is_option && !read;
  }
  return absl::OkStatus();
}

absl::Status CommandReader::Take(const ToolOption& option, const std::string& value) {
  const std::string name = absl::StrCat("--", option.name);
  switch (option.role) {
    case kQuery:
      return WithCause(Unserved(name), kNoWork);
    case kLink:
      words_.links.emplace_back(option.name);
      break;
    case kPreprocess:
      return WithCause(Unserved("preprocessing by " + call_.tool), kNoMiss);
    case kUnserved:
      return Unserved(absl::StrCat(call_.tool, " ", name));
    case kOptionsFile:
      for (const std::string& file : ItemsOf(value)) CUBIND_RETURN_IF_ERROR(ReadOptionsFile(file));
      return absl::OkStatus();
    case kOutput:
    case kOutputFolder:
    case kDependencyFile:
    case kDependencyTarget:
      if (!value.empty() && !IsRewrittenByShell(value) &&
          words_.names.try_emplace(option.role, value).second) {
        return absl::OkStatus();
      }
      return Unserved(absl::StrCat("a repeated or quoted ", name));
    case kThreads:
      if (!value.empty() && std::ranges::all_of(value, absl::ascii_isdigit))
        return absl::OkStatus();
      break;
    case kIncludeFolder:
    case kSystemFolder:
    case kPreInclude:
      if (IsRewrittenByShell(value)) {
        command_.settings.push_back({kPlain, name, value});
        return absl::OkStatus();
      }
      for (const std::string& path : ItemsOf(value)) {
        command_.settings.push_back({option.role, name, path});
      }
      return absl::OkStatus();
    case kPhase:
      words_.phases.emplace_back(option.name);
      break;
    case kTarget:
      if (absl::StrContains(value, "native")) return Unserved("-arch=native");
      NoteTarget(value);
      break;
    default:
      words_.wants_dependencies |= option.role == kDependencies;
  }
  command_.settings.push_back({option.role, name, value});
  return absl::OkStatus();
}

Words CommandReader::ItemsOf(const std::string& value) const {
  return tool_.reads_as_gcc ? Words{value} : Words(absl::StrSplit(value, ','));
}

absl::Status CommandReader::ReadOptionsFile(const std::string& name) {
  command_.options_files.push_back(name);
  if (command_.options_files.size() > kMaxOptionsFiles || IsNoFileOfTheCallers(call_, name)) {
    return Unserved("an options file that cannot be read");
  }
  const absl::StatusOr<std::string> text = ReadFile(FromCaller(call_, name), kMaxOptionsFileSize);
  if (!text.ok()) return Unserved("an options file that cannot be read");
  if (tool_.reads_as_gcc && absl::StrContains(*text, '\'')) {
    return Unserved("escapes or control characters in options");
  }
  CUBIND_ASSIGN_OR_RETURN(const Words words, SplitWords(*text, /*is_file=*/true));
  return Read(words);
}

void CommandReader::NoteTarget(absl::string_view value) {
  const size_t start = value.find("sm_");
  value.remove_prefix(start != value.npos ? start : std::min(value.find("compute_"), value.size()));
  std::string name;
  for (const char c : value.substr(0, 16)) {
    if (!absl::ascii_isalnum(c) && c != '_') break;
    name += c;
  }
  // All are named, so that `export --arch` finds the result by any.
  constexpr size_t kMaxNames = 512;
  std::string& names = command_.target;
  if (name.empty() || names.size() > kMaxNames) return;
  if (absl::StrContains("," + names + ",", "," + name + ",")) return;
  names += (names.empty() ? "" : ",") + name;
}

absl::StatusOr<ToolCommand> CommandReader::Finish() && {
  CUBIND_ASSIGN_OR_RETURN(static_cast<CallFiles&>(command_), tool_.files_of(std::move(words_)));
  const auto real = [&](const std::string& path) { return RealPath(FromCaller(call_, path)); };
  const std::optional<std::string> real_output = real(command_.output);
  Words paths = {command_.output, command_.dependency_file};
  for (const ToolCommand::Setting& input : command_.settings) {
    if (input.role != kInput) continue;
    if (tool_.is_driver && IsRewrittenByShell(input.value)) {
      return Unserved("a source whose name a shell would rewrite");
    }
    if (real_output && real(input.value) == real_output) {
      return Unserved("an output that is the input");
    }
    paths.push_back(input.value);
  }
  for (const std::string& path : paths) {
    if (!path.empty() && IsNoFileOfTheCallers(call_, path)) {
      return Unserved("an input or output that is not a regular file");
    }
  }
  command_.has_passing_folders =
      command_.is_link && real(absl::StrCat(FolderOf(command_.output), CallFiles::kPassingMark));
  if (!command_.is_link && !tool_.reads_as_gcc) {
    std::erase_if(command_.settings, [](const auto& setting) { return setting.role == kInput; });
  }
  return std::move(command_);
}

}  // namespace

absl::StatusOr<ToolCommand> ToolCommand::Parse(const Tool& tool, const ToolCall& call) {
  CommandReader reader(tool, call);
  const auto read_variable = [&](absl::string_view name) -> absl::Status {
    CUBIND_ASSIGN_OR_RETURN(const Words words, SplitWords(VariableOf(call, name), false));
    return reader.Read(words);
  };
  CUBIND_RETURN_IF_ERROR(read_variable(tool.words_before));
  CUBIND_RETURN_IF_ERROR(reader.Read({call.arguments.begin() + 1, call.arguments.end()}));
  CUBIND_RETURN_IF_ERROR(read_variable(tool.words_after));
  return std::move(reader).Finish();
}

std::string VariableOf(const ToolCall& call, absl::string_view name) {
  return FindVariable(call, name).value_or("");
}

bool IsRewrittenByShell(absl::string_view word) {
  return word.find_first_of("$`\"\\\n") != word.npos || absl::StartsWith(word, "~");
}

std::string FromCaller(const ToolCall& call, absl::string_view path) {
  return absl::StartsWith(path, "/") ? std::string(path)
                                     : absl::StrCat(call.working_directory, "/", path);
}

}  // namespace cubind::agent
