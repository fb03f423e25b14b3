#include "client/programs/tool_command.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "base/status.h"
#include "client/programs/tool_environment.h"

namespace cubind::programs {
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

std::string WithSuffix(absl::string_view path, absl::string_view suffix) {
  const absl::string_view name = FileNameOf(path);
  return absl::StrCat(FolderOf(path), name.substr(0, name.rfind('.')), suffix);
}

bool IsSource(absl::string_view path) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{".cu", ".c", ".cc", ".cxx", ".cpp", ".ptx", ".i", ".ii"},
      [&](const char* suffix) { return absl::EndsWith(path, suffix); });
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
  explicit CommandReader(const ToolCall& call) : call_(call) {}

  absl::Status Read(const Words& words);
  absl::StatusOr<ToolCommand> Finish() &&;

 private:
  absl::Status Take(const ToolOption& option, const std::string& value);
  absl::Status ReadOptionsFiles(const std::string& names);
  void NoteTarget(absl::string_view value);
  absl::Status NameNvccOutputs();

  const ToolCall& call_;
  ToolCommand command_;
  Words inputs_;
  Words phases_;
  std::map<ToolOption::Role, std::string> names_;
  bool links_ = false;
  bool wants_dependencies_ = false;
};

absl::Status CommandReader::Read(const Words& words) {
  bool may_be_value = false;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool is_option = word->size() > 1 && word->front() == '-';
    std::optional<OptionWord> read = is_option ? ReadOptionWord(call_.tool, *word) : std::nullopt;
    if (read) {
      if (read->option->takes_value && !read->value) {
        if (word + 1 == words.end()) return Unserved(absl::StrCat(*word, " without a value"));
        read->value = *++word;
      }
      CUBIND_RETURN_IF_ERROR(Take(*read->option, read->value.value_or("")));
    } else if (is_option || (may_be_value && !IsSource(*word))) {
      // An option of a newer CUDA or of the host compiler. What it does will be seen.
      command_.settings.push_back({kPlain, "", *word});
    } else {
      inputs_.push_back(*word);
    }
    may_be_value = is_option && !read;
  }
  return absl::OkStatus();
}

absl::Status CommandReader::Take(const ToolOption& option, const std::string& value) {
  const std::string name = absl::StrCat("--", option.name);
  switch (option.role) {
    case kQuery:
      return absl::CancelledError();
    case kLink:
      links_ = true;
      break;
    case kPreprocess:
      return Unserved(kPreprocessing);
    case kUnserved:
      return Unserved(absl::StrCat(call_.tool, " ", name));
    case kOptionsFile:
      return ReadOptionsFiles(value);
    case kOutput:
    case kOutputFolder:
    case kDependencyFile:
    case kDependencyTarget:
      if (!value.empty() && !IsRewrittenByShell(value) &&
          names_.try_emplace(option.role, value).second) {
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
      for (const absl::string_view path : absl::StrSplit(value, ',')) {
        command_.settings.push_back({option.role, name, std::string(path)});
      }
      return absl::OkStatus();
    case kPhase:
      phases_.emplace_back(option.name);
      break;
    default:
      break;
  }
  wants_dependencies_ |= option.role == kDependencies;
  if (name == "--gpu-architecture" || name == "--generate-code" || name == "--gpu-name") {
    if (absl::StrContains(value, "native")) return Unserved("-arch=native");
    NoteTarget(value);
  }
  command_.settings.push_back({option.role, name, value});
  return absl::OkStatus();
}

absl::Status CommandReader::ReadOptionsFiles(const std::string& names) {
  for (const absl::string_view name : absl::StrSplit(names, ',')) {
    command_.options_files.emplace_back(name);
    if (command_.options_files.size() > kMaxOptionsFiles ||
        IsNoFileOfTheCallers(call_, std::string(name))) {
      return Unserved("an options file that cannot be read");
    }
    const absl::StatusOr<std::string> text = ReadFile(FromCaller(call_, name), kMaxOptionsFileSize);
    if (!text.ok()) return Unserved("an options file that cannot be read");
    CUBIND_ASSIGN_OR_RETURN(const Words words, SplitWords(*text, /*is_file=*/true));
    CUBIND_RETURN_IF_ERROR(Read(words));
  }
  return absl::OkStatus();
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

absl::Status CommandReader::NameNvccOutputs() {
  std::string& output = command_.output;
  const std::string folder = names_.contains(kOutputFolder) ? names_[kOutputFolder] + "/" : "";
  if (output.empty() && phases_.size() > 1) return Unserved("several phases without -o");
  const std::string& phase = phases_.front();
  const auto is_object = [](const std::string& name) {
    return name == "compile" || absl::StartsWith(name, "device-");
  };
  command_.is_object = std::ranges::any_of(phases_, is_object);
  const std::string suffix = command_.is_object    ? ".o"
                             : phase == "optix-ir" ? ".optixir"
                                                   : "." + phase;
  const absl::string_view source = FileNameOf(command_.input);
  const std::string target = output.empty() ? WithSuffix(source, ".o") : output;
  if (output.empty()) output = folder + WithSuffix(source, suffix);

  const bool names_dependencies =
      names_.contains(kDependencyFile) || names_.contains(kDependencyTarget);
  if (!wants_dependencies_)
    return names_dependencies ? Unserved("-MF or -MT without -MD") : absl::OkStatus();
  command_.dependency_file =
      names_.try_emplace(kDependencyFile, WithSuffix(output, ".d")).first->second;
  command_.dependency_target = folder + names_.try_emplace(kDependencyTarget, target).first->second;
  return absl::OkStatus();
}

absl::StatusOr<ToolCommand> CommandReader::Finish() && {
  const bool is_nvcc = call_.tool == "nvcc";
  if (is_nvcc && (links_ || (phases_.empty() && !inputs_.empty()))) {
    return Unserved(std::ranges::any_of(inputs_, IsSource) ? "a compile and link by nvcc"
                                                           : kPlainLink);
  }
  if (inputs_.size() != 1) return Unserved("no single input");
  if (is_nvcc && IsRewrittenByShell(inputs_.front())) {
    return Unserved("a source whose name a shell would rewrite");
  }
  command_.input = inputs_.front();
  command_.output = names_[kOutput];
  if (is_nvcc) {
    CUBIND_RETURN_IF_ERROR(NameNvccOutputs());
  } else if (command_.output.empty()) {
    command_.output = "elf.o";
  }
  for (const std::string& path : {command_.input, command_.output, command_.dependency_file}) {
    if (!path.empty() && IsNoFileOfTheCallers(call_, path)) {
      return Unserved("an input or output that is not a regular file");
    }
  }
  const auto real = [&](const std::string& path) { return RealPath(FromCaller(call_, path)); };
  if (real(command_.input) && real(command_.input) == real(command_.output)) {
    return Unserved("an output that is the input");
  }
  return std::move(command_);
}

}  // namespace

absl::StatusOr<ToolCommand> ToolCommand::Parse(const ToolCall& call) {
  CommandReader reader(call);
  const auto read_variable = [&](absl::string_view name) -> absl::Status {
    if (call.tool != "nvcc") return absl::OkStatus();
    CUBIND_ASSIGN_OR_RETURN(const Words words, SplitWords(VariableOf(call, name), false));
    return reader.Read(words);
  };
  CUBIND_RETURN_IF_ERROR(read_variable("NVCC_PREPEND_FLAGS"));
  CUBIND_RETURN_IF_ERROR(reader.Read({call.arguments.begin() + 1, call.arguments.end()}));
  CUBIND_RETURN_IF_ERROR(read_variable("NVCC_APPEND_FLAGS"));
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

}  // namespace cubind::programs
