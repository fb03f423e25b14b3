#include "client/programs/tool_job.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "client/programs/call_manifest.h"
#include "client/programs/tool_environment.h"

namespace cubind::programs {
namespace {

using enum ToolOption::Role;
using Use = CallFolders::Use;

// Changes whenever equal keys and manifests could stand for different results.
constexpr char kKeyVersion[] = "call 1";

// How a dependency file writes a space in a path.
constexpr absl::string_view kEscapedSpace = "\\ ";

// As mktemp and Python's tempfile name one.
bool HasTemporaryName(absl::string_view folder) {
  const absl::string_view name = FileNameOf(absl::StripSuffix(folder, "/"));
  return name == "tmp" || absl::StartsWith(name, "tmp.") ||
         (absl::StartsWith(name, "tmp") && name.size() == sizeof "tmpk3x9a0_b" - 1);
}

// The folders of a project that happens to be built under /tmp do not count. A link needs different
// names in the objects of two equal sources, so for relocatable code neither does any "tmp/NAME/".
bool IsTemporary(const ToolCall& call, absl::string_view real_input, bool is_relocatable) {
  const std::string named = VariableOf(call, "TMPDIR");
  const std::string root =
      RealPath(FromCaller(call, named.empty() ? "/tmp" : named)).value_or("/tmp") + "/";
  const absl::string_view folder = FolderOf(real_input);
  const absl::string_view parent = FolderOf(absl::StripSuffix(folder, "/"));
  return folder == root || parent == root || HasTemporaryName(folder) ||
         (!is_relocatable && absl::EndsWith(parent, "/tmp/"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<ToolJob>> ToolJob::For(ToolCall call, bool keep_paths) {
  if (call.working_directory.empty()) return absl::UnimplementedError("no working directory");
  CUBIND_ASSIGN_OR_RETURN(ToolCommand command, ToolCommand::Parse(call));
  auto job = std::make_shared<ToolJob>(std::move(call), std::move(command));
  CUBIND_RETURN_IF_ERROR(job->MakeKey(keep_paths));
  return job;
}

ToolJob::ToolJob(ToolCall call, ToolCommand command)
    : call_(std::move(call)),
      command_(std::move(command)),
      name_(call_.arguments.front()),
      folders_(call_),
      view_(call_, folders_, DigestMemo::OfThisUser()) {
  folders_.set_input(command_.input);
}

absl::Status ToolJob::MakeKey(bool keep_paths) {
  const std::optional<Digest> input = view_.Look(kInputName, true).digest;
  const std::optional<Digest> program = view_.Look(kProgramName, true).digest;
  if (!input || !program) return absl::UnimplementedError("an input that cannot be read");
  request_.set_tool(call_.tool);
  request_.set_input_digest(input->bytes());
  request_.set_name(std::string(FileNameOf(command_.input)));
  request_.set_target(command_.target.empty() ? "default" : command_.target);
  request_.add_terms(kKeyVersion);
  request_.add_terms(absl::StrCat(call_.tool, "'s digest=", program->Hex()));
  if (call_.tool != "nvcc") {
    AddSettings(false);
    AddVariables(false);
    return absl::OkStatus();
  }

  const std::string real_input = folders_.Spell(kInputName, true).value_or("");
  const bool is_temporary = IsTemporary(call_, real_input, command_.is_relocatable);
  const bool shows_paths = keep_paths || (command_.has_debug_paths && !is_temporary);
  const bool maps_folders = !shows_paths && (!command_.is_relocatable || is_temporary);
  CUBIND_RETURN_IF_ERROR(FindNvcc());
  const std::string toolkit = folders_.AddPrograms("cuda", FolderOf(name_));
  request_.add_terms(absl::StrCat("toolkit=", shows_paths ? FolderOf(name_) : toolkit));
  if (RealPath(FromCaller(call_, FolderOf(name_))).value_or("") + "/" != FolderOf(call_.program)) {
    // Called through a link, it may find its toolkit from either end.
    other_paths_.insert(other_paths_.end(), {std::string(kProgramName), call_.program});
  }

  // The suffix says what language it is. Relocatable code is named after the whole of it.
  const absl::string_view name = FileNameOf(command_.input);
  const bool keeps_name = command_.is_relocatable || !is_temporary;
  const size_t suffix = keeps_name ? 0 : std::min(name.rfind('.'), name.size());
  request_.add_terms(
      maps_folders
          ? absl::StrCat("source=", folders_.Add("source", FolderOf(command_.input), Use::kHeaders),
                         keeps_name ? "" : "*", name.substr(suffix))
          : absl::StrCat("source=", command_.input, " at ", real_input));
  AddSettings(maps_folders);
  AddVariables(maps_folders);
  const bool climbs = std::ranges::any_of(
      literal_words_, [](const std::string& word) { return absl::StrContains(word, "../"); });
  if (shows_paths || climbs) request_.add_terms("working directory=" + call_.working_directory);
  if (shows_paths) other_paths_.push_back(CallView::PathOfVariable("PWD"));
  return absl::OkStatus();
}

// nvcc finds its toolkit from the name that it was called by. It is given the result, so that
// where PATH has it is no part of the manifest.
absl::Status ToolJob::FindNvcc() {
  if (!absl::StrContains(name_, '/')) {
    const std::string search_path = VariableOf(call_, "PATH");
    for (const absl::string_view folder : absl::StrSplit(search_path, ':')) {
      const std::string path = absl::StrCat(folder.empty() ? "." : folder, "/", name_);
      if (view_.Look(path, false).kind == FileKind::kMissing) continue;
      name_ = path;
      break;
    }
  }
  if (absl::StrContains(name_, '/') && RealPath(FromCaller(call_, name_)) == call_.program) {
    return absl::OkStatus();
  }
  return absl::UnimplementedError("an nvcc whose name does not lead to it");
}

void ToolJob::AddSettings(bool maps_folders) {
  int folders = 0;
  // gcc looks in the working directory first, for nvcc's own pre-include too.
  if (call_.tool == "nvcc") other_paths_.emplace_back("cuda_runtime.h");
  for (const auto& [role, name, value] : command_.settings) {
    const bool is_folder = role == kIncludeFolder || role == kSystemFolder;
    std::string term = value;
    if (role == kHostCompiler) {
      term = HostCompilerTerm(absl::StrCat("host", folders++), value, maps_folders);
    } else if (maps_folders && is_folder && !value.empty() && value != "-") {
      term = folders_.Add(absl::StrCat("include", folders++), value,
                          role == kSystemFolder ? Use::kSystemHeaders : Use::kHeaders);
    } else if (maps_folders && role == kPreInclude && absl::StartsWith(value, "/")) {
      term = absl::StrCat(
          folders_.Add(absl::StrCat("include", folders++), FolderOf(value), Use::kHeaders),
          FileNameOf(value));
    } else {
      LiteralWord(value);
      if (role == kPreInclude) other_paths_.push_back(value);
    }
    request_.add_terms(absl::StrCat(name, name.empty() || term.empty() ? "" : "=", term));
  }
}

std::string ToolJob::HostCompilerTerm(absl::string_view label, const std::string& path,
                                      bool maps_folders) {
  if (!maps_folders || !absl::StartsWith(path, "/")) return LiteralWord(path);
  if (view_.Look(path, false).kind == FileKind::kDirectory)
    return folders_.AddPrograms(label, path);
  return absl::StrCat(folders_.AddPrograms(label, FolderOf(path)), FileNameOf(path));
}

void ToolJob::AddVariables(bool maps_folders) {
  for (const auto& [name, value] : VariablesInKey(call_)) {
    std::string term = value;
    if (name == "NVCC_CCBIN") {
      term = HostCompilerTerm("host", value, maps_folders);
    } else if (maps_folders && HoldsIncludeFolders(name)) {
      std::vector<std::string> folders = absl::StrSplit(value, ':');
      for (size_t i = 0; i < folders.size(); ++i) {
        folders[i] = folders_.Add(absl::StrCat(name, i), folders[i].empty() ? "." : folders[i],
                                  name == "CPATH" ? Use::kHeaders : Use::kSystemHeaders);
      }
      term = absl::StrJoin(folders, ":");
    } else {
      LiteralWord(value);
    }
    request_.add_terms(absl::StrCat("$", name, "=", term));
  }
}

std::string ToolJob::LiteralWord(const std::string& word) {
  return literal_words_.emplace_back(word);
}

ToolOrder ToolJob::OrderToRun(ToolOrder::Kind kind) const {
  ToolOrder order{.kind = kind,
                  .output_path = command_.output,
                  .dependency_path = command_.dependency_file,
                  .arguments = {name_},
                  .environment = EnvironmentOfRun(call_)};
  order.arguments.insert(order.arguments.end(), command_.words.begin(), command_.words.end());
  return order;
}

absl::StatusOr<Made> ToolJob::DepositOf(ToolReport report) const {
  ToolOutputs& outputs = report.outputs;
  absl::string_view dependencies = outputs.dependencies;
  if (!absl::ConsumePrefix(&dependencies, command_.dependency_target)) {
    return absl::FailedPreconditionError("a dependency file of an unknown form");
  }
  ObservedRun run{call_, folders_, report.accesses, literal_words_, other_paths_};
  // Messages are in the caller's language, and start with the tool's name.
  if (!outputs.out.empty() || !outputs.err.empty()) {
    run.other_paths.push_back(CallView::PathOfToolName());
    for (const char* name : {"LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"}) {
      if (call_.tool == "nvcc") run.other_paths.push_back(CallView::PathOfVariable(name));
    }
  }
  CallView view(call_, folders_, DigestMemo::OfThisUser());
  Made made{.seconds = report.seconds};
  CUBIND_ASSIGN_OR_RETURN(made.manifest, ManifestOfRun(run, view));
  const auto digest_of = [&](absl::string_view path) {
    return view.Look(path, true).digest.value_or(Digest());
  };
  if (digest_of(kInputName).view() != request_.input_digest() ||
      !absl::EndsWith(request_.terms(1), digest_of(kProgramName).Hex())) {
    return absl::AbortedError("a file changed during the compile");
  }

  std::vector<std::string> paths;
  for (const FileAccess& access : report.accesses) {
    if (access.kind == FileAccess::Kind::kRead && !access.found.empty())
      paths.push_back(access.path);
  }
  made.files = {{"code", Blob(std::move(outputs.code))},
                {"dependencies", Blob(folders_.InVirtualTerms(dependencies, paths, kEscapedSpace))},
                {"stdout", Blob(folders_.InVirtualTerms(outputs.out, paths, " "))},
                {"stderr", Blob(folders_.InVirtualTerms(outputs.err, paths, " "))},
                {"paths", Blob(OwnPaths())}};
  return made;
}

absl::StatusOr<ToolOrder> ToolJob::OrderToServe(const NamedFiles& files) const {
  for (const char* name : {"code", "dependencies", "stdout", "stderr", "paths"}) {
    if (!files.contains(name)) return absl::DataLossError("a deposit that lacks a part");
  }
  return ToolOrder{.kind = ToolOrder::Kind::kServe,
                   .output_path = command_.output,
                   .dependency_path = command_.dependency_file,
                   .outputs = {.code = std::string(files.at("code").data()),
                               .dependencies = command_.dependency_target +
                                               folders_.InCallerTerms(
                                                   files.at("dependencies").data(), kEscapedSpace),
                               .out = folders_.InCallerTerms(files.at("stdout").data(), " "),
                               .err = folders_.InCallerTerms(files.at("stderr").data(), " ")}};
}

bool ToolJob::HasOwnPaths(const NamedFiles& files) const {
  return files.at("paths").data() == OwnPaths();
}

std::string ToolJob::OwnPaths() const {
  Hasher hasher;
  hasher.Field("input", command_.input)
      .Field("real", folders_.Spell(kInputName, true).value_or(""));
  for (const CallFolders::Folder& folder : folders_.folders())
    hasher.Field("folder", folder.spelling);
  return hasher.Finish().bytes();
}

}  // namespace cubind::programs
