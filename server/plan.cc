#include "server/plan.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/options.h"
#include "base/virtual_path.h"
#include "cache/keys.h"
#include "server/known_fields.h"

namespace cubind {
namespace {

constexpr char kRelocatable[] = "-rdc=true";

absl::Status CheckName(absl::string_view what, absl::string_view name) {
  if (!absl::StrContains(name, '\0')) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, " contains a NUL byte"));
}

absl::Status NoCubinFor(const Arch& target) {
  return absl::InvalidArgumentError(
      absl::StrCat(target.Name(), " gives PTX, not a cubin; for a cubin, name sm_", target.number));
}

std::string FragmentName(const v1::Fragment& fragment, int number) {
  if (!fragment.name().empty()) return fragment.name();
  return fragment.source().name().empty() ? absl::StrCat("#", number) : fragment.source().name();
}

bool GivesPtx(v1::Format format, absl::Span<const Arch> targets) {
  return format == v1::FORMAT_PTX || std::ranges::any_of(targets, &Arch::is_virtual);
}

}  // namespace

std::string DescribeFormat(v1::Format format) {
  return format == v1::FORMAT_CUBIN ? "cubin" : format == v1::FORMAT_PTX ? "PTX" : "LTO-IR";
}

const records::Output* FindOutput(const records::Entry& entry, v1::Format format) {
  const auto found = std::ranges::find(entry.outputs(), format, &records::Output::format);
  return found == entry.outputs().end() ? nullptr : &*found;
}

absl::StatusOr<Plan> Plan::Make(const v1::BuildRequest& request, const Config& config,
                                ToolchainSet& toolchains, Caller& caller) {
  if (!request.has_compile() && !request.has_link()) {
    return absl::InvalidArgumentError("the request is neither a compile nor a link");
  }
  const bool is_link = request.has_link();
  CUBIND_RETURN_IF_ERROR(CheckAllIsKnown(request));
  Plan plan(request, config);
  CUBIND_RETURN_IF_ERROR(
      plan.ReadTargets(is_link ? request.link().targets() : request.compile().targets()));
  CUBIND_RETURN_IF_ERROR(is_link ? plan.PlanLink(toolchains, caller)
                                 : plan.PlanCompile(toolchains, caller));
  return plan;
}

absl::Status Plan::ReadTargets(const google::protobuf::RepeatedPtrField<std::string>& names) {
  if (names.empty()) return absl::InvalidArgumentError("the request names no target");
  CUBIND_RETURN_IF_ERROR(
      CheckCount("targets", names.size(), config_->limits.max_targets, "--max-targets"));
  for (const std::string& name : names) {
    CUBIND_ASSIGN_OR_RETURN(targets_.emplace_back(), Arch::Parse(name));
  }
  return absl::OkStatus();
}

absl::Status Plan::PlanCompile(ToolchainSet& toolchains, Caller& caller) {
  const v1::CompileRequest& request = request_->compile();
  CUBIND_ASSIGN_OR_RETURN(
      toolchain_,
      toolchains.Choose(request.toolchain(), {.targets = targets_,
                                              .compiler = true,
                                              .gives_ptx = GivesPtx(request.format(), targets_)}));
  CUBIND_ASSIGN_OR_RETURN(const records::Compile compile, AcceptSource(request.source(), caller));
  for (const Arch& target : targets_) {
    CUBIND_ASSIGN_OR_RETURN(Job job,
                            CompileJob(compile, request.source(), target, request.format()));
    if (request.all_outputs()) job.need = Job::Need::kAll;
    compiles_.push_back(std::move(job));
  }
  return absl::OkStatus();
}

absl::Status Plan::PlanLink(ToolchainSet& toolchains, Caller& caller) {
  const v1::LinkRequest& request = request_->link();
  const auto& fragments = request.fragments();
  if (fragments.empty()) return absl::InvalidArgumentError("a link needs at least one fragment");
  if (request.format() == v1::FORMAT_LTOIR)
    return absl::InvalidArgumentError("a link gives a cubin or PTX, not LTO-IR");
  CUBIND_RETURN_IF_ERROR(
      CheckCount("fragments", fragments.size(), config_->limits.max_fragments, "--max-fragments"));
  const std::vector<Option> options = OptionsOf(request);
  const v1::Format format =
      HasOption(options, Option::Kind::kLinkToPtx) ? v1::FORMAT_PTX : request.format();
  const bool has_source = std::ranges::any_of(fragments, &v1::Fragment::has_source);
  CUBIND_ASSIGN_OR_RETURN(
      toolchain_, toolchains.Choose(request.toolchain(),
                                    {targets_, has_source, true, GivesPtx(format, targets_)}));

  records::Link link;
  link.set_lto(request.lto());
  std::vector<std::pair<int, records::Compile>> sources;
  for (const v1::Fragment& fragment : fragments) {
    records::LinkInput& input = *link.add_inputs();
    input.set_name(FragmentName(fragment, link.inputs_size()));
    if (fragment.has_source()) {
      CUBIND_ASSIGN_OR_RETURN(records::Compile compile, AcceptSource(fragment.source(), caller));
      sources.emplace_back(link.inputs_size() - 1, std::move(compile));
    } else {
      CUBIND_ASSIGN_OR_RETURN(const Digest digest, caller.Accept(fragment.code(), input.name()));
      input.set_digest(digest.bytes());
    }
  }

  const bool uses_lto =
      request.lto() == v1::LTO_UNSPECIFIED || HasOption(options, Option::Kind::kLto);
  for (const Arch& target : targets_) {
    if (target.is_virtual && format == v1::FORMAT_CUBIN) return NoCubinFor(target);
    CUBIND_ASSIGN_OR_RETURN(const std::vector<std::string> words, AcceptOptions(options, target));
    Job& job = links_.emplace_back(NewJob(true, target, words));
    job.format = target.is_virtual || format == v1::FORMAT_PTX ? v1::FORMAT_PTX : v1::FORMAT_CUBIN;
    link.set_to_ptx(job.format == v1::FORMAT_PTX);
    *job.task.mutable_link() = link;
    for (const auto& [position, compile] : sources) {
      v1::Source source = fragments[position].source();
      if (!uses_lto && std::ranges::count(source.options(), kRelocatable) == 0)
        source.add_options(kRelocatable);
      CUBIND_ASSIGN_OR_RETURN(compiles_.emplace_back(),
                              CompileJob(compile, source, target,
                                         uses_lto ? v1::FORMAT_LTOIR : v1::FORMAT_UNSPECIFIED));
      compiles_.back().source = position;
      // A link that is a hit needs only the digests of its inputs.
      if (caller.terms().is_lookup) compiles_.back().need = Job::Need::kNone;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Job> Plan::LinkJob(size_t target, absl::Span<const Answer> sources,
                                  Caller& caller) const {
  Job job = links_[target];
  for (size_t i = 0; i < sources.size(); ++i) {
    const Job& compile = compiles_[target * sources.size() + i];
    const Outcome& outcome = *sources[i].outcome;
    records::LinkInput& input =
        *job.task.mutable_link()->mutable_inputs(static_cast<int>(compile.source));
    const records::Output* output = FindOutput(outcome.entry, compile.format);
    if (output == nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("with its options, ", input.name(),
                                                     " gives no ", DescribeFormat(compile.format)));
    }
    input.set_digest(output->digest());
    input.set_recipe(outcome.entry.recipe());
    if (const Blob* blob = outcome.FindOutput(output->digest())) caller.Hold(*blob);
  }
  job.key = TaskKey(job.task, config_->salt);
  return job;
}

absl::StatusOr<records::Compile> Plan::AcceptSource(const v1::Source& source,
                                                    Caller& caller) const {
  CUBIND_RETURN_IF_ERROR(
      CheckCount("files", source.headers_size(), config_->limits.max_files, "--max-files"));
  CUBIND_RETURN_IF_ERROR(CheckName("the source's name", source.name()));
  records::Compile compile;
  compile.set_name(source.name().empty() ? "default_program" : source.name());
  CUBIND_ASSIGN_OR_RETURN(const Digest text, caller.Accept(source.text(), compile.name()));
  compile.set_text(text.bytes());
  for (const v1::Header& header : source.headers()) {
    CUBIND_RETURN_IF_ERROR(CheckName("a header's name", header.name()));
    CUBIND_ASSIGN_OR_RETURN(const Digest digest, caller.Accept(header.text(), header.name()));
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
  compile.set_toolkit_headers(!source.strict() &&
                              toolchain_->MatchesMarkers(source.toolkit_markers()));
  *compile.mutable_toolkit_markers() = source.toolkit_markers();
  return compile;
}

Job Plan::NewJob(bool is_link, const Arch& target, const std::vector<std::string>& options) const {
  const v1::ToolchainInfo& info = toolchain_->info();
  Job job{.toolchain = toolchain_};
  job.task.set_library(is_link ? info.nvjitlink_identity() : info.nvrtc_identity());
  job.task.set_library_version(info.version());
  job.task.set_library_path(is_link ? toolchain_->layout().nvjitlink : toolchain_->layout().nvrtc);
  job.task.set_target(target.Name());
  job.task.mutable_options()->Add(options.begin(), options.end());
  return job;
}

absl::StatusOr<Job> Plan::CompileJob(const records::Compile& compile, const v1::Source& source,
                                     const Arch& target, v1::Format format) const {
  if (target.is_virtual && format == v1::FORMAT_CUBIN) return NoCubinFor(target);
  const std::vector<Option> options = OptionsOf(source);
  CUBIND_ASSIGN_OR_RETURN(std::vector<std::string> words, AcceptOptions(options, target));
  const bool has_lto = HasOption(options, Option::Kind::kLto);
  if (format == v1::FORMAT_LTOIR && !has_lto) words.emplace_back("-dlto");

  Job job = NewJob(false, target, words);
  *job.task.mutable_compile() = compile;
  job.key = TaskKey(job.task, config_->salt);
  job.format = format != v1::FORMAT_UNSPECIFIED ? format
               : has_lto                        ? v1::FORMAT_LTOIR
               : target.is_virtual              ? v1::FORMAT_PTX
                                                : v1::FORMAT_CUBIN;
  return job;
}

}  // namespace cubind
