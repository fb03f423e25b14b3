#include "client/agent/programs/tool_job.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/cuda/kernel_names.h"
#include "base/os/file.h"
#include "base/os/random_names.h"
#include "base/plain/coder.h"
#include "base/plain/strings.h"
#include "base/status.h"
#include "client/agent/programs/call_manifest.h"
#include "client/agent/programs/tool_environment.h"

namespace cubind::agent {
namespace {

using enum ToolOption::Role;
using Use = CallFolders::Use;

// Changes whenever equal keys and manifests could stand for different results.
constexpr char kCallKeyVersion[] = "call 2";

// How a dependency file writes a space in a path.
constexpr absl::string_view kEscapedSpace = "\\ ";

// What a deposit says of itself, beside the tool's outputs. It is stored, so any change needs
// another kCallKeyVersion.
struct Notes {
  std::vector<OutputFile::Manner> manners;
  std::string device_code;
  // The digest of its maker's paths, if it holds any.
  std::string paths;
  bool has_random_names = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ToolJob>> ToolJob::For(const Tool& tool, ToolCall call,
                                                      const Settings& settings) {
  if (call.working_directory.empty()) return absl::UnimplementedError("no working directory");
  CUBIND_ASSIGN_OR_RETURN(ToolCommand command, ToolCommand::Parse(tool, call));
  auto job = std::make_shared<ToolJob>(tool, std::move(call), std::move(command),
                                       settings.accepts_paths());
  CUBIND_RETURN_IF_ERROR(job->MakeKey(settings.keep_paths));
  return job;
}

ToolJob::ToolJob(const Tool& tool, ToolCall call, ToolCommand command, bool accepts_paths)
    : tool_(tool),
      call_(std::move(call)),
      command_(std::move(command)),
      name_(call_.arguments.front()),
      folders_(call_, command_.input, command_.output),
      view_(tool_, call_, folders_, command_.is_link, accepts_paths) {}

absl::Status ToolJob::MakeKey(bool keep_paths) {
  const std::optional<Digest> input = view_.Look(kInputName, true).digest;
  const std::optional<Digest> program = view_.Look(kProgramName, true).digest;
  if (!input || !program) return absl::UnimplementedError("an input that cannot be read");
  request_.set_tool(call_.tool);
  request_.set_input_digest(input->bytes());
  SetName();
  request_.set_target(command_.target.empty() ? "default" : command_.target);
  request_.add_terms(kCallKeyVersion);
  request_.add_terms(absl::StrCat(call_.tool, "'s digest=", program->Hex()));
  if (tool_.is_driver) {
    CUBIND_RETURN_IF_ERROR(FindDriver());
    request_.add_terms("toolkit=" + folders_.AddPrograms(tool_.reads_as_gcc ? "compiler" : "cuda",
                                                         FolderOf(name_)));
    if (tool_.reads_as_gcc) request_.add_terms(absl::StrCat("name=", FileNameOf(name_)));
    if (RealPath(FromCaller(call_, FolderOf(name_))).value_or("") + "/" !=
        FolderOf(call_.program)) {
      // Called through a link, it may find its toolkit from either end.
      other_paths_.insert(other_paths_.end(), {std::string(kProgramName), call_.program});
    }
    // gcc looks in the working directory first, for this header too.
    if (*tool_.implied_header != '\0') other_paths_.emplace_back(tool_.implied_header);
  } else if (tool_.finds_toolkit) {
    const std::string folder(FolderOf(absl::StripSuffix(FolderOf(call_.program), "/")));
    request_.add_terms("toolkit=" + folders_.Add("cuda", folder, Use::kPrograms));
  }

  // The suffix says what language it is. An object always holds the whole name.
  const absl::string_view name = FileNameOf(command_.input);
  const size_t suffix = tool_.is_driver ? std::min(name.rfind('.'), name.size()) : name.size();
  request_.add_terms(
      absl::StrCat("source=", folders_.Add("source", FolderOf(command_.input), Use::kHeaders),
                   command_.is_object ? name : absl::StrCat("*", name.substr(suffix))));
  AddSettings();
  AddVariables();
  // A map of prefixes hides one working directory from the result, and not another.
  const bool needs_folder = std::ranges::any_of(literal_words_, [](const std::string& word) {
    return absl::StrContains(word, "../") || absl::StrContains(word, "-prefix-map=");
  });
  if (keep_paths || needs_folder) {
    request_.add_terms("working directory=" + call_.working_directory);
  }
  if (command_.has_passing_folders) request_.add_terms("passing folders");
  if (keep_paths) request_.add_terms("kept paths=" + OwnPaths());
  // gcc and clang quote the paths in a dependency file, and break its lines by their lengths.
  if (tool_.reads_as_gcc && !command_.dependency_file.empty()) {
    request_.add_terms("dependencies of=" + command_.output);
    for (const CallFolders::Folder& folder : folders_.folders()) {
      request_.add_terms(absl::StrCat(folder.label(), "'s path=", folder.spelling));
    }
  }
  return absl::OkStatus();
}

// People know a temporary file, and any file of PTX, by its kernel.
void ToolJob::SetName() {
  constexpr size_t kLargestRead = size_t{16} << 20;
  const std::string path = FromCaller(call_, command_.input);
  std::string name(FileNameOf(WithoutRandomNames(path)));
  const bool is_ptx = call_.tool == "ptxas";
  const bool is_temporary = name != FileNameOf(path) || absl::StartsWith(name, "tmpxft_") ||
                            (is_ptx && !IsSourceName(name));
  if (is_ptx || (is_temporary && !command_.is_link)) {
    const std::string kernel = FirstKernelIn(ReadFile(path, kLargestRead).value_or(""));
    if (!kernel.empty()) name = is_temporary ? kernel : absl::StrCat(kernel, " in ", name);
    if (kernel.empty() && is_temporary && is_ptx) name = "PTX without a kernel";
  }
  request_.set_name(name);
}

// A driver finds its toolkit from the name that it was called by, on PATH if need be.
absl::Status ToolJob::FindDriver() {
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
  return absl::UnimplementedError(call_.tool + " by a name that does not lead to it");
}

void ToolJob::AddSettings() {
  int folders = 0;
  int inputs = 0;
  for (const auto& [role, name, value] : command_.settings) {
    const bool is_folder = role == kIncludeFolder || role == kSystemFolder;
    std::string term = value;
    if (role == kHostCompiler) {
      term = HostCompilerTerm(value);
    } else if (role == kInput) {
      term = InputTerm(value, inputs++);
    } else if (is_folder && !value.empty() && !absl::StartsWith(value, "-")) {
      term = folders_.Add(absl::StrCat("include", folders++), value,
                          role == kSystemFolder ? Use::kSystemHeaders : Use::kHeaders);
    } else if (role == kPreInclude && absl::StartsWith(value, "/")) {
      term = absl::StrCat(
          folders_.Add(absl::StrCat("include", folders++), FolderOf(value), Use::kHeaders),
          LiteralWord(std::string(FileNameOf(value))));
    } else {
      LiteralWord(value);
      if (role == kPreInclude) other_paths_.push_back(value);
    }
    request_.add_terms(absl::StrCat(name, name.empty() || term.empty() ? "" : "=", term));
  }
}

// The folder of a source or object may move. A library's path can get into the result as it stands.
std::string ToolJob::InputTerm(const std::string& path, int place) {
  if (command_.is_link && !IsInputName(path)) return LiteralWord(path);
  if (place == 0) return "the source";
  // The manifest has its content too, but only so many manifests are kept for one key.
  const Digest digest = view_.Look(path, true).digest.value_or(Digest());
  return absl::StrCat(folders_.Add(absl::StrCat("input", place), FolderOf(path), Use::kHeaders),
                      FileNameOf(path), "'s digest=", digest.Hex());
}

std::string ToolJob::HostCompilerTerm(const std::string& path) {
  if (!absl::StartsWith(path, "/")) return LiteralWord(path);
  // nvcc warns of two that are spelt differently.
  const auto earlier = std::ranges::find(host_compilers_, path);
  const std::string label = absl::StrCat("host", earlier - host_compilers_.begin());
  if (earlier != host_compilers_.end()) return absl::StrCat("/@", label);
  host_compilers_.push_back(path);
  if (view_.Look(path, false).kind == FileKind::kDirectory)
    return folders_.AddPrograms(label, path);
  return absl::StrCat(folders_.AddPrograms(label, FolderOf(path)), FileNameOf(path));
}

void ToolJob::AddVariables() {
  for (const auto& [name, value] : VariablesInKey(tool_, call_, command_.is_link)) {
    std::string term = value;
    if (name == tool_.host_compiler_variable) {
      term = HostCompilerTerm(value);
    } else if (HoldsIncludeFolders(name)) {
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
  return {kind, {OutputFiles()}, EnvironmentOfRun(call_)};
}

std::vector<OutputFile> ToolJob::OutputFiles() const {
  if (command_.dependency_file.empty()) return {{command_.output}};
  return {{command_.dependency_file}, {command_.output}};
}

absl::StatusOr<Made> ToolJob::DepositOf(const ToolReport& report) const {
  const ToolOutputs& outputs = report.outputs;
  if (outputs.files.size() != (command_.dependency_file.empty() ? 1 : 2)) {
    return absl::InternalError("a report of other outputs");
  }
  absl::string_view dependencies;
  if (!command_.dependency_file.empty()) dependencies = outputs.files.front().content;
  if (!command_.dependency_target.empty() &&
      (!absl::ConsumePrefix(&dependencies, command_.dependency_target) ||
       !absl::StartsWith(dependencies, " :"))) {
    return absl::FailedPreconditionError("a dependency file of an unknown form");
  }
  std::vector<std::string> paths;
  for (const FileAccess& access : report.accesses) {
    if (access.kind == FileAccess::Kind::kRead && !access.found.empty())
      paths.push_back(access.path);
  }
  if (std::ranges::count(paths, command_.input) == 0) {
    return absl::FailedPreconditionError("the tool did not read what was taken for its source");
  }

  Made made{.seconds = report.seconds};
  made.files = {{"dependencies", Blob(folders_.InVirtualTerms(dependencies, paths, kEscapedSpace))},
                {"stdout", Blob(folders_.InVirtualTerms(outputs.out, paths, " "))},
                {"stderr", Blob(folders_.InVirtualTerms(outputs.err, paths, " "))}};
  ObservedRun run{tool_, call_, command_, folders_, report, literal_words_, other_paths_};
  for (const auto& [name, text] : made.files) {
    absl::StrAppend(&run.messages, CallFolders::WithoutMarkedPaths(text.data()), "\n");
  }
  CallView view(tool_, call_, folders_, command_.is_link, /*accepts_paths=*/false);
  CUBIND_ASSIGN_OR_RETURN(RunManifest manifest, ManifestOfRun(run, view));
  const auto digest_of = [&](absl::string_view path) {
    return view.Look(path, true).digest.value_or(Digest());
  };
  // The key was made before the tool read these.
  const absl::StatusOr<ToolCommand> again = ToolCommand::Parse(tool_, call_);
  if (digest_of(kInputName).view() != request_.input_digest() ||
      !absl::EndsWith(request_.terms(1), digest_of(kProgramName).Hex()) || !again.ok() ||
      again->settings != command_.settings) {
    return absl::AbortedError("a file changed during the compile");
  }

  Notes notes{.device_code = ComparedCode::DigestOfDeviceCode(report),
              .paths = manifest.held.shown.empty() ? "" : OwnPaths(),
              .has_random_names = manifest.held.has_random_names};
  for (const OutputFile& file : outputs.files) notes.manners.push_back(file.manner);
  made.files.emplace("notes", Blob(EncodeFields(notes)));
  made.files.emplace("code", Blob(outputs.files.back().content));
  if (const OutputFile::Mode mode = outputs.files.back().mode; mode != OutputFile::Mode::kPlain) {
    made.files.emplace("mode", Blob(EncodeFields(mode)));
  }
  made.manifest = std::move(manifest.files);
  return made;
}

absl::StatusOr<ServedCall> ToolJob::Serve(const NamedFiles& files) const {
  ServedCall served{.outputs = {OutputFiles()}};
  std::vector<OutputFile>& outputs = served.outputs.files;
  const auto has = [&](const char* name) { return files.contains(name); };
  Notes notes;
  if (!std::ranges::all_of(std::array{"code", "dependencies", "stdout", "stderr", "notes"}, has) ||
      !DecodeFields(AnyText(files.at("notes").data()), notes) ||
      notes.manners.size() != outputs.size() ||
      (has("mode") && !DecodeFields(AnyText(files.at("mode").data()), outputs.back().mode))) {
    return absl::DataLossError("a deposit that lacks a part");
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].manner = notes.manners[i];
  outputs.front().content = command_.dependency_target +
                            folders_.InCallerTerms(files.at("dependencies").data(), kEscapedSpace);
  outputs.back().content = std::string(files.at("code").data());
  served.outputs.out = folders_.InCallerTerms(files.at("stdout").data(), " ");
  served.outputs.err = folders_.InCallerTerms(files.at("stderr").data(), " ");
  served.device_code = std::move(notes.device_code);
  served.has_other_paths = !notes.paths.empty() && notes.paths != OwnPaths();
  served.has_random_names = notes.has_random_names;
  return served;
}

Digest ToolJob::KindOfWork() const {
  Hasher hasher;
  hasher.Field("tool", request_.terms(1));
  for (const auto& [role, name, value] : command_.settings) {
    if (role == kPlain || role == kTarget || role == kPhase) hasher.Field(name, value);
  }
  return hasher.Finish();
}

std::string ToolJob::OwnPaths() const {
  Hasher hasher;
  for (const char* label : {kRealInputLabel, kFileNameLabel, kWorkingDirectoryLabel, kPwdLabel}) {
    hasher.Field(label, folders_.NameOf(label).value_or(""));
  }
  for (const CallFolders::Folder& folder : folders_.folders())
    hasher.Field("folder", folder.spelling);
  return hasher.Finish().Hex();
}

}  // namespace cubind::agent
