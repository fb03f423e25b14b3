#include "cli/build_command.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/options.h"
#include "base/status.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/targets.h"
#include "client/connection.h"

namespace cubind::cli {
namespace {

constexpr char kArchPlaceholder[] = "{arch}";

std::string SuffixOf(v1::Format format) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Format_Name(format), "FORMAT_"));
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

absl::StatusOr<Blob> BuildCommand::ReadInput(const std::string& path) {
  absl::StatusOr<std::string> data =
      ReadFile(path == "-" ? "/dev/stdin" : path, kLargestReadableFile);
  if (absl::IsOutOfRange(data.status())) {
    return WithContext(data.status(), "too large for any --max-file-size");
  }
  CUBIND_RETURN_IF_ERROR(data.status());
  inputs_.push_back(path);
  return Blob(*std::move(data));
}

SourceSpec BuildCommand::MakeSource(const std::string& path, Blob text,
                                    const std::vector<std::string>& options) const {
  SourceSpec source{
      .name = path == "-" ? "stdin.cu" : path, .text = std::move(text), .is_file = true};
  for (const std::string& folder : include_folders_) {
    source.options.push_back("--include-path=" + folder);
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
    return Connection(line_.settings()).Build(spec);
  };
  const absl::StatusOr<std::vector<v1::Result>> results = build();
  if (!results.ok()) return Fail(results.status());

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
