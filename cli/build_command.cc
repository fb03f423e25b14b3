#include "cli/build_command.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/cuda/options.h"
#include "base/limits.h"
#include "base/os/file.h"
#include "base/status.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/targets.h"
#include "client/service/files/client_disk.h"
#include "client/wire/agent_line.h"

namespace cubind::cli {
namespace {

constexpr char kArchPlaceholder[] = "{arch}";
// Fewer bytes are read sooner than the server tells its limits.
constexpr uint64_t kWorthAsking = uint64_t{1} << 20;

std::string FileOf(const std::string& input) { return input == "-" ? "/dev/stdin" : input; }

// Format_Name would build every message's descriptor first.
std::string SuffixOf(v1::Format format) {
  if (format == v1::FORMAT_PTX) return "ptx";
  return format == v1::FORMAT_LTOIR ? "ltoir" : "cubin";
}

void PrintLogs(const std::vector<v1::Result>& results) {
  const bool are_equal = std::ranges::all_of(
      results, [&](const v1::Result& result) { return result.log() == results[0].log(); });
  for (const v1::Result& result : results) {
    if (result.log().empty()) continue;
    if (!are_equal) std::cerr << "For " << result.target() << ":\n";
    std::cerr << result.log() << (absl::EndsWith(result.log(), "\n") ? "" : "\n");
    if (are_equal) return;
  }
}

// For the --summary and --fail-on-miss of a `cubind run` around this command.
void TellRun(const BuildSpec& spec, const std::string& name,
             const std::vector<v1::Result>& results) {
  using enum Tally::Kind;
  const std::string run = CountingRun();
  if (run.empty()) return;
  const bool is_link = std::holds_alternative<LinkSpec>(spec.work);
  for (const v1::Result& result : results) {
    Tally::Kind kind = result.origin() == v1::ORIGIN_JOINED ? kJoin : kHit;
    if (result.origin() == v1::ORIGIN_COMPILED) kind = is_link ? kLink : kCompile;
    AgentLine::Tell(SocketAddress(run), {kind, name, "", result.build_seconds(),
                                         is_link ? kLinkerTool : kCompilerTool});
  }
}

// Checked for all files before any is written, so that a mistake leaves none behind.
absl::Status CheckWritable(const std::string& path, const std::vector<std::string>& inputs) {
  struct stat info {};
  const bool exists = stat(path.c_str(), &info) == 0;
  if (exists && S_ISDIR(info.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat("cannot write ", path, ": it is a folder"));
  }
  if (exists && !S_ISREG(info.st_mode)) return absl::OkStatus();
  for (const std::string& input : inputs) {
    if (exists && FileStamp::OfPath(input) == FileStamp::Of(info)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", path, " is also an input; name another with -o"));
    }
  }
  if (access(absl::StrCat(FolderOf(path), ".").c_str(), W_OK) == 0) return absl::OkStatus();
  return ErrnoStatus(absl::StatusCode::kInvalidArgument, "cannot write " + path);
}

}  // namespace

BuildCommand::BuildCommand(CommandLine& line, std::string formats)
    : line_(line), formats_(std::move(formats)) {
  line.Add("--arch", "LIST", arch_,
           "Targets, such as sm_80,sm_90a or compute_80 (default: native, this machine's GPU)");
  line.Add("--emit", formats_, emit_,
           "What to write (default: as OUT ends; PTX for compute_XX; else a cubin)");
  line.Add("-I", "DIR", include_folders_, "Search this folder for headers; may be repeated");
  line.Add("-D", "X=1", defines_, "Define a macro; may be repeated");
  line.Add("-o,--output", "OUT", output_,
           "The file to write, or - for standard output; {arch} stands for each target");
  line.AddSwitch("--json", json_, "Describe the results on standard output");
}

HostFirstBuilder& BuildCommand::builder() {
  return builder_ ? *builder_ : builder_.emplace(line_.settings());
}

absl::StatusOr<std::vector<Blob>> BuildCommand::ReadInputs(const std::vector<std::string>& paths) {
  inputs_ = paths;
  std::vector<uint64_t> sizes;
  bool has_pipe = false;
  for (const std::string& path : paths) {
    struct stat info {};
    has_pipe |=
        stat(FileOf(path).c_str(), &info) == 0 && !S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode);
    sizes.push_back(info.st_size);
    if (sizes.back() > kLargestReadableFile) {
      return absl::OutOfRangeError(absl::StrCat("too large for any --max-file-size: ", path,
                                                " has more than ", kLargestReadableFile, " bytes"));
    }
  }
  const uint64_t total = std::reduce(sizes.begin(), sizes.end());
  Limits limits = LimitsFrom({});
  if (has_pipe || total > kWorthAsking) {
    CUBIND_ASSIGN_OR_RETURN(const v1::SizeLimits told, builder().connection().GetSizeLimits());
    limits = LimitsFrom(told);
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    CUBIND_RETURN_IF_ERROR(CheckFileSize(limits, paths[i], sizes[i]));
  }
  CUBIND_RETURN_IF_ERROR(CheckRequestSize(limits, total));

  std::vector<Blob> contents;
  for (const std::string& path : paths) {
    absl::StatusOr<std::string> data = ReadFile(FileOf(path), limits.max_file_size);
    if (absl::IsOutOfRange(data.status())) {
      return WithContext(data.status(), "too large for --max-file-size");
    }
    CUBIND_RETURN_IF_ERROR(data.status());
    contents.emplace_back(*std::move(data));
  }
  return contents;
}

SourceSpec BuildCommand::MakeSource(const std::string& path, Blob text,
                                    const std::vector<std::string>& options) const {
  SourceSpec source{
      .name = path == "-" ? "stdin.cu" : path, .text = std::move(text), .is_file = true};
  for (const std::string& folder : include_folders_) {
    // NVRTC would trim a blank at the end of the name.
    const bool ends_in_blank = !folder.empty() && absl::ascii_isspace(folder.back());
    source.options.push_back(absl::StrCat("--include-path=", folder, ends_in_blank ? "/" : ""));
  }
  for (const std::string& define : defines_) source.options.push_back("--define-macro=" + define);
  source.options.insert(source.options.end(), options.begin(), options.end());
  return source;
}

int BuildCommand::Run(BuildSpec spec, const std::vector<std::string>& options,
                      const std::string& stem) {
  const auto build = [&]() -> absl::StatusOr<std::vector<v1::Result>> {
    CUBIND_RETURN_IF_ERROR(ChooseTargets(options, spec));
    CUBIND_ASSIGN_OR_RETURN(spec.format, ChooseFormat());
    CUBIND_RETURN_IF_ERROR(CheckOutputFlag(spec.targets.size()));
    const Progress progress("building " + stem);
    return builder().Build(spec);
  };
  const absl::StatusOr<std::vector<v1::Result>> results = build();
  if (!results.ok()) return Fail(results.status());

  TellRun(spec, absl::StrJoin(inputs_, " + "), *results);
  PrintLogs(*results);
  const bool succeeded = std::ranges::all_of(*results, &v1::Result::succeeded);
  const absl::StatusOr<std::vector<std::string>> paths =
      succeeded ? Write(*results, stem) : std::vector<std::string>(results->size());
  if (!paths.ok()) return Fail(paths.status());
  if (json_) std::cout << ResultsToJson(*results, *paths);
  return succeeded ? kDone : kCodeError;
}

absl::Status BuildCommand::ChooseTargets(const std::vector<std::string>& options,
                                         BuildSpec& spec) const {
  std::vector<std::string> lists = arch_;
  if (lists.empty()) {
    CUBIND_ASSIGN_OR_RETURN(const std::optional<Arch> named, TargetOf(ParseOptions(options)));
    lists.push_back(named ? named->Name() : "native");
  }
  CUBIND_ASSIGN_OR_RETURN(spec.targets, ParseTargets(lists, spec.toolchain));
  return absl::OkStatus();
}

absl::StatusOr<v1::Format> BuildCommand::ChooseFormat() const {
  for (const v1::Format format : {v1::FORMAT_CUBIN, v1::FORMAT_PTX, v1::FORMAT_LTOIR}) {
    const std::string suffix = SuffixOf(format);
    if (!absl::StrContains(formats_, suffix)) continue;
    const bool is_implied =
        emit_.empty() && format != v1::FORMAT_CUBIN && absl::EndsWith(output_, "." + suffix);
    if (is_implied || absl::EqualsIgnoreCase(emit_, suffix)) return format;
  }
  if (emit_.empty()) return v1::FORMAT_UNSPECIFIED;
  return absl::InvalidArgumentError(absl::StrCat("--emit takes ", formats_, ", not '", emit_, "'"));
}

absl::Status BuildCommand::CheckOutputFlag(size_t targets) const {
  if (targets > 1 && !output_.empty() && output_ != "/dev/null" &&
      !absl::StrContains(output_, kArchPlaceholder)) {
    return absl::InvalidArgumentError(
        "with several targets, -o needs {arch} in it, as in -o kernel.{arch}.cubin");
  }
  if (json_ && output_ == "-") {
    return absl::InvalidArgumentError("--json and -o - cannot share standard output");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> BuildCommand::Write(const std::vector<v1::Result>& results,
                                                             const std::string& stem) const {
  std::vector<std::string> paths;
  if (output_ == "-") {
    std::cout << results[0].output().data();
    return paths;
  }
  for (const v1::Result& result : results) {
    const std::string middle = results.size() > 1 ? "." + result.target() : "";
    paths.push_back(output_.empty()
                        ? absl::StrCat(stem, middle, ".", SuffixOf(result.output().format()))
                        : absl::StrReplaceAll(output_, {{kArchPlaceholder, result.target()}}));
    CUBIND_RETURN_IF_ERROR(CheckWritable(paths.back(), inputs_));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    CUBIND_RETURN_IF_ERROR(WriteFile(paths[i], results[i].output().data()));
  }
  return paths;
}

}  // namespace cubind::cli
