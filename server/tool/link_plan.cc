#include "server/tool/link_plan.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/cuda/options.h"
#include "base/status.h"
#include "base/version.h"
#include "server/tool/known_fields.h"
#include "server/tool/nvjitlink.h"
#include "server/tool/source.h"
#include "server/tool/targets.h"
#include "server/worker/channel.h"

namespace cubind {
namespace {

constexpr char kRelocatable[] = "-rdc=true";

std::string FragmentName(const v1::Fragment& fragment, int number) {
  if (!fragment.name().empty()) return fragment.name();
  return fragment.source().name().empty() ? absl::StrCat("#", number) : fragment.source().name();
}

absl::Status CheckRequest(const v1::LinkRequest& request, const Limits& limits) {
  if (request.fragments().empty()) {
    return absl::InvalidArgumentError("a link needs at least one fragment");
  }
  if (request.format() == v1::FORMAT_LTOIR) {
    return absl::InvalidArgumentError("a link gives a cubin or PTX, not LTO-IR");
  }
  return CheckCount("fragments", request.fragments_size(), limits.max_fragments, "--max-fragments");
}

std::string WithFragmentNames(const records::Link& link, absl::string_view text) {
  if (text.empty()) return "";
  std::vector<std::pair<std::string, std::string>> names;
  for (const records::LinkInput& input : link.inputs()) {
    names.emplace_back(worker::FragmentPlaceholder(names.size()), input.name());
  }
  return absl::StrReplaceAll(text, names);
}

// Adds a source fragment's log and names to the result, and its code, if any, to the link.
absl::Status AddCompiled(const Job& compile, const Outcome& outcome, Job& link,
                         v1::Result& result) {
  CUBIND_ASSIGN_OR_RETURN(const std::string log, LogOfCompile(compile, outcome));
  const Verdict& verdict = *outcome.verdict();
  result.mutable_lowered_names()->MergeFrom(verdict.entry.lowered_names());
  result.set_may_change(result.may_change() || verdict.may_change);
  if (!log.empty()) {
    v1::FragmentLog& added = *result.add_fragment_logs();
    added.set_fragment(compile.source);
    added.set_log(log);
  }
  if (outcome.built() == nullptr) return absl::OkStatus();

  records::LinkInput& input =
      *link.task.mutable_link()->mutable_inputs(static_cast<int>(compile.source));
  const records::Output* output = verdict.FindOutput(compile.format);
  if (output == nullptr) return NoOutput(input.name(), compile.format);
  input.set_digest(output->digest());
  input.set_recipe(verdict.entry.recipe());
  if (const Blob* code = verdict.BytesOf(*output)) link.made_inputs.push_back(*code);
  return absl::OkStatus();
}

struct Toolchains {
  std::shared_ptr<const Toolchain> compiler;
  std::shared_ptr<const Toolchain> linker;
};

// Sources stay with the first choice, which has the headers, as long as the linker can read what
// that makes.
absl::StatusOr<Toolchains> Choose(const v1::ToolchainChoice& choice, ToolchainNeeds needs,
                                  const Planning& planning) {
  CUBIND_ASSIGN_OR_RETURN(const auto first, planning.choose(choice, needs));
  if (planning.passed_over.empty()) return Toolchains{first, first};
  needs.passed_over = planning.passed_over;
  ToolchainNeeds of_linker = needs;
  of_linker.compiler = false;
  CUBIND_ASSIGN_OR_RETURN(const auto linker, planning.choose(choice, of_linker));
  const int made = CudaRelease::Parse(first->release()).version;
  const int read = CudaRelease::Parse(linker->info.nvjitlink_release()).version;
  if (read >= made && read / 1000 == made / 1000) return Toolchains{first, linker};
  CUBIND_ASSIGN_OR_RETURN(const auto whole, planning.choose(choice, needs));
  return Toolchains{whole, whole};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Plan>> LinkPlan::Make(const v1::LinkRequest& request,
                                                     const Planning& planning) {
  CUBIND_RETURN_IF_ERROR(CheckAllIsKnown(request));
  CUBIND_ASSIGN_OR_RETURN(const auto targets, ReadTargets(request.targets(), planning.limits));
  CUBIND_RETURN_IF_ERROR(CheckRequest(request, planning.limits));
  const auto& fragments = request.fragments();
  const std::vector<Option> options = LinkOptionsOf(request);
  const v1::Format format =
      HasOption(options, Option::Kind::kLinkToPtx) ? v1::FORMAT_PTX : request.format();
  const ToolchainNeeds needs{targets, std::ranges::any_of(fragments, &v1::Fragment::has_source),
                             true, GivesPtx(format, targets)};
  CUBIND_ASSIGN_OR_RETURN(const Toolchains chosen, Choose(request.toolchain(), needs, planning));
  const auto& [toolchain, linker] = chosen;

  records::Link link;
  link.set_lto(request.lto());
  std::vector<std::pair<int, records::Compile>> sources;
  for (const v1::Fragment& fragment : fragments) {
    records::LinkInput& input = *link.add_inputs();
    input.set_name(FragmentName(fragment, link.inputs_size()));
    if (fragment.has_source()) {
      CUBIND_ASSIGN_OR_RETURN(records::Compile compile,
                              AcceptSource(fragment.source(), *toolchain, planning));
      sources.emplace_back(link.inputs_size() - 1, std::move(compile));
    } else {
      CUBIND_ASSIGN_OR_RETURN(const Digest digest, planning.accept(fragment.code(), input.name()));
      input.set_digest(digest.bytes());
    }
  }

  auto plan = std::make_unique<LinkPlan>();
  plan->salt_ = planning.salt;
  if (std::ssize(sources) < fragments.size()) plan->linker_of_given_code_ = linker->info.id();
  const bool uses_lto =
      request.lto() == v1::LTO_UNSPECIFIED || HasOption(options, Option::Kind::kLto);
  for (const Arch& target : targets) {
    CUBIND_RETURN_IF_ERROR(CheckFormat(format, target));
    CUBIND_ASSIGN_OR_RETURN(const std::vector<std::string> words, AcceptOptions(options, target));
    link.set_to_ptx(GivesPtx(format, {target}));
    Job& job = plan->links_.emplace_back(
        Job{.tool = &NvJitLinkTool(),
            .task = NewTask(linker->info.nvjitlink_identity(), linker->layout.nvjitlink,
                            linker->info.nvjitlink_release(), target, words),
            .toolchain = linker,
            .format = link.to_ptx() ? v1::FORMAT_PTX : v1::FORMAT_CUBIN});
    *job.task.mutable_link() = link;

    for (const auto& [position, compile] : sources) {
      v1::Source source = fragments[position].source();
      if (!uses_lto && std::ranges::count(source.options(), kRelocatable) == 0) {
        source.add_options(kRelocatable);
      }
      const v1::Format made = uses_lto ? v1::FORMAT_LTOIR : v1::FORMAT_UNSPECIFIED;
      CUBIND_ASSIGN_OR_RETURN(plan->compiles_.emplace_back(),
                              CompileJob(compile, source, target, made, toolchain, planning.salt));
      plan->compiles_.back().source = position;
      // A link that is a hit needs only the digests of its inputs.
      if (planning.is_lookup) plan->compiles_.back().need = Job::Need::kNone;
    }
  }
  return plan;
}

absl::StatusOr<absl::Span<const Job>> LinkPlan::Jobs(absl::Span<const Answer> prepared) {
  const size_t sources = compiles_.size() / links_.size();
  size_t next = 0;
  for (Job& link : std::exchange(links_, {})) {
    v1::Result& result = *response_.add_results();
    result.set_target(link.task.target());
    for (const size_t end = next + sources; next < end; ++next) {
      const Answer& answer = prepared[next];
      CUBIND_RETURN_IF_ERROR(AddCompiled(compiles_[next], *answer.outcome, link, result));
      if (answer.outcome->built() == nullptr && result.origin() == v1::ORIGIN_UNSPECIFIED) {
        result.set_origin(answer.origin);
      }
    }
    if (result.origin() != v1::ORIGIN_UNSPECIFIED) continue;
    link.key = link.tool->KeyOf(link.task, salt_);
    links_.push_back(std::move(link));
    results_.push_back(&result);
  }
  return absl::MakeConstSpan(links_);
}

// A linker reads no code of a later release, nor LTO-IR of another major version. Much code does
// not say what made it, so only the linker can tell.
std::string LinkPlan::doubtful_toolchain() const {
  return has_failed_link_ ? linker_of_given_code_ : "";
}

absl::StatusOr<v1::BuildResponse> LinkPlan::Respond(absl::Span<const Answer> answers) {
  for (size_t i = 0; i < links_.size(); ++i) {
    const Job& job = links_[i];
    const Verdict* verdict = answers[i].outcome->verdict();
    if (verdict == nullptr) {
      const absl::Status fault =
          FaultOf(*answers[i].outcome,
                  absl::StrCat("linking ", job.tool->NameOf(job.task), " for ", job.task.target(),
                               "; a damaged fragment can cause this"));
      return WithMessage(fault, WithFragmentNames(job.task.link(), fault.message()));
    }
    has_failed_link_ |= answers[i].outcome->built() == nullptr;
    results_[i]->set_log(WithFragmentNames(job.task.link(), verdict->entry.log()));
    CUBIND_RETURN_IF_ERROR(FillResult(job, answers[i], *results_[i]));
  }
  return std::move(response_);
}

}  // namespace cubind
