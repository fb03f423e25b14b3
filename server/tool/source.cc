#include "server/tool/source.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/cuda/options.h"
#include "base/manifest/virtual_path.h"
#include "base/status.h"
#include "cache/keys.h"
#include "server/tool/earlier_results.h"
#include "server/tool/nvrtc.h"
#include "server/tool/targets.h"

namespace cubind {
namespace {

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (!absl::StrContains(name, '\0')) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, " contains a NUL byte"));
}

// Two toolkits' headers must not be mixed.
bool SearchesToolkit(const v1::Source& source, const ToolkitHeaders& headers) {
  return !source.strict() &&
         std::ranges::all_of(source.toolkit_markers(), [&](const std::string& marker) {
           return !marker.empty() && marker == headers.marker;
         });
}

}  // namespace

absl::StatusOr<records::Compile> AcceptSource(const v1::Source& source, const Toolchain& toolchain,
                                              const Planning& planning) {
  CUBIND_RETURN_IF_ERROR(
      CheckCount("files", source.headers_size(), planning.limits.max_files, "--max-files"));
  CUBIND_RETURN_IF_ERROR(CheckName("the source's name", source.name()));
  records::Compile compile;
  compile.set_name(source.name().empty() ? "default_program" : source.name());
  CUBIND_ASSIGN_OR_RETURN(const Digest text, planning.accept(source.text(), compile.name()));
  compile.set_text(text.bytes());
  for (const v1::Header& header : source.headers()) {
    CUBIND_RETURN_IF_ERROR(CheckName("a header's name", header.name()));
    CUBIND_ASSIGN_OR_RETURN(const Digest digest, planning.accept(header.text(), header.name()));
    records::Header& accepted = *compile.add_headers();
    accepted.set_name(header.name());
    accepted.set_digest(digest.bytes());
  }
  for (const std::string& expression : source.name_expressions()) {
    CUBIND_RETURN_IF_ERROR(CheckName("a name expression", expression));
    compile.add_name_expressions(expression);
  }
  compile.set_working_directory(source.working_directory().empty() ? VirtualFolder("cwd")
                                                                   : source.working_directory());
  compile.set_strict(source.strict());
  compile.set_toolkit_headers(SearchesToolkit(source, toolchain.headers));
  if (compile.toolkit_headers()) compile.set_toolkit_folders(toolchain.headers.folders.size());
  *compile.mutable_toolkit_markers() = source.toolkit_markers();
  return compile;
}

absl::StatusOr<Job> CompileJob(const records::Compile& compile, const v1::Source& source,
                               const Arch& target, v1::Format format,
                               std::shared_ptr<const Toolchain> toolchain,
                               const std::string& salt) {
  CUBIND_RETURN_IF_ERROR(CheckFormat(format, target));
  const std::vector<Option> options = OptionsOf(source);
  CUBIND_ASSIGN_OR_RETURN(std::vector<std::string> words, AcceptOptions(options, target));
  const bool has_lto = HasOption(options, Option::Kind::kLto);
  if (format == v1::FORMAT_LTOIR && !has_lto) words.emplace_back("-dlto");

  Job job{&NvrtcTool(), NewTask(toolchain->info.nvrtc_identity(), toolchain->layout.nvrtc,
                                toolchain->info.nvrtc_release(), target, words)};
  *job.task.mutable_compile() = compile;
  if ((has_lto || format == v1::FORMAT_LTOIR) && HasVirtualFolders(job.task)) {
    job.earlier_key = job.tool->KeyOf(job.task, salt);
    job.task.set_key_version(kOpaqueKeyVersion);
  }
  job.key = job.tool->KeyOf(job.task, salt);
  if (!HasOption(options, Option::Kind::kRandomSeed)) job.seed = SeedOfKey(job.key);
  job.toolchain = std::move(toolchain);
  job.format = format != v1::FORMAT_UNSPECIFIED ? format
               : has_lto                        ? v1::FORMAT_LTOIR
               : target.is_virtual              ? v1::FORMAT_PTX
                                                : v1::FORMAT_CUBIN;
  return job;
}

absl::StatusOr<std::string> LogOfCompile(const Job& job, const Outcome& outcome) {
  const ToolkitHeaders& headers = job.toolchain->headers;
  if (const Verdict* verdict = outcome.verdict())
    return headers.WithRealPaths(verdict->entry.log());
  const absl::Status fault = FaultOf(
      outcome, absl::StrCat("compiling ", job.tool->NameOf(job.task), " for ", job.task.target()));
  return WithMessage(fault, headers.WithRealPaths(fault.message()));
}

void RestoreSource(const records::Recipe& recipe, uint32_t position, v1::Source& source,
                   v1::BuildRequest& request) {
  const records::Compile& compile = recipe.task().compile();
  source.set_name(compile.name());
  source.mutable_text()->set_digest(compile.text());
  *source.mutable_options() = recipe.task().options();
  for (const records::Header& stored : compile.headers()) {
    v1::Header& header = *source.add_headers();
    header.set_name(stored.name());
    header.mutable_text()->set_digest(stored.digest());
  }
  *source.mutable_name_expressions() = compile.name_expressions();
  source.set_working_directory(compile.working_directory());
  source.set_strict(compile.strict());
  *source.mutable_toolkit_markers() = compile.toolkit_markers();

  v1::Observations& offer = *request.add_offers();
  offer.set_source(position);
  *offer.mutable_real_names() = recipe.real_names();
  for (const records::File& stored : recipe.client_files().files()) {
    v1::Observation& file = *offer.add_files();
    file.set_path(stored.path());
    file.set_kind(stored.kind());
    file.set_identity(stored.identity());
    file.set_digest(stored.digest());
  }
}

}  // namespace cubind
