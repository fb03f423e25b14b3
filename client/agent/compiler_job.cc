#include "client/agent/compiler_job.h"

#include <nvJitLink.h>
#include <nvrtc.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/cuda/options.h"
#include "base/os/file.h"
#include "base/plain/fragment_kind.h"
#include "base/status.h"
#include "base/text.h"
#include "client/wire/tally.h"

namespace cubind::agent {
namespace {

using Kind = Option::Kind;

absl::Status Declined(absl::string_view reason) { return absl::UnimplementedError(reason); }

absl::Status DeclinedOption(absl::string_view word) {
  return Declined(absl::StrCat("option ", Printable(word.substr(0, word.find('=')))));
}

bool ContainsAny(absl::string_view text, std::initializer_list<absl::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](absl::string_view part) { return absl::StrContains(text, part); });
}

// The service forgives spellings and repeats that the libraries refuse or warn of.
absl::StatusOr<std::optional<Arch>> ExactTargetOf(const std::vector<Option>& options) {
  std::optional<Arch> target;
  for (const Option& option : options) {
    if (option.kind != Kind::kTarget) continue;
    const absl::StatusOr<Arch> arch = Arch::Parse(option.value);
    if (target || !arch.ok() || arch->Name() != option.value) return Declined("unusual target");
    target = *arch;
  }
  return target;
}

absl::StatusOr<Arch> DefaultTargetOf(absl::string_view library) {
  const absl::string_view file = FileNameOf(library);
  if (absl::StrContains(file, ".so.12")) return Arch::Parse("compute_52");
  if (absl::StrContains(file, ".so.13")) return Arch::Parse("compute_75");
  return Declined("no target");
}

absl::Status DescribeCompile(CompilerCall& request, const std::vector<Option>& options,
                             CompilerJob& job) {
  for (const Option& option : options) {
    // These give something other than a cubin, PTX or LTO-IR.
    const absl::string_view word = option.words.front();
    if (option.kind == Kind::kOther &&
        ContainsAny(word.substr(0, word.find('=')), {"optix-ir", "tile", "syntax-only"})) {
      return DeclinedOption(word);
    }
  }
  SourceSpec source{.name = std::move(request.name),
                    .text = Blob(std::move(request.text)),
                    .options = std::move(request.options),
                    .name_expressions = std::move(request.name_expressions),
                    .strict = true};
  for (CallItem& header : request.items) {
    source.headers.push_back({std::move(header.name), Blob(std::move(header.data))});
  }
  job.spec.work = std::move(source);
  job.spec.all_outputs = true;
  job.spec.keep_errors = true;
  return absl::OkStatus();
}

// The service goes by an input's content, and nvJitLink by what it is told.
bool IsAsDeclared(const CallItem& input) {
  const auto declared = [&](nvJitLinkInputType type) {
    constexpr uint32_t kAnyInput = 10;  // NVJITLINK_INPUT_ANY, which older headers lack.
    return input.type == type || input.type == kAnyInput;
  };
  switch (KindOfFragment(input.data)) {
    case FragmentKind::kPtx:
      return declared(NVJITLINK_INPUT_PTX) && WithoutByteOrderMark(input.data) == input.data;
    case FragmentKind::kLtoIr:
      return declared(NVJITLINK_INPUT_LTOIR);
    case FragmentKind::kCubin:
      return declared(NVJITLINK_INPUT_CUBIN);
    case FragmentKind::kFatbin:
      return declared(NVJITLINK_INPUT_FATBIN);
    case FragmentKind::kObject:
      return declared(NVJITLINK_INPUT_OBJECT);
    case FragmentKind::kLibrary:
      return declared(NVJITLINK_INPUT_LIBRARY);
    default:
      return false;
  }
}

// Whether PTX declares a symbol that neither it nor the driver defines.
bool NeedsOtherInputs(absl::string_view ptx) {
  for (absl::string_view line : absl::StrSplit(ptx, '\n')) {
    if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), ".extern") &&
        !ContainsAny(line, {".shared", " vprintf", " __assertfail", " malloc", " free"})) {
      return true;
    }
  }
  return false;
}

// Makes a link of one PTX that succeeds whenever the PTX assembles. Where the program's own
// options will do, it is the very link that the program is likely to ask for next.
void DescribeTrial(const std::vector<Option>& options, LinkSpec& link, CompilerJob& job) {
  const absl::string_view ptx = std::get<Blob>(link.fragments.front().content).data();
  job.is_trial = HasOption(options, Kind::kLto) || NeedsOtherInputs(ptx);
  if (!job.is_trial) return;
  std::erase_if(link.options, [](const std::string& word) {
    return word == "-lto" || absl::StartsWith(word, "-kernels-used");
  });
  // With no kernel in use, no reference is left undefined.
  link.options.emplace_back("-kernels-used=cubind_keeps_no_kernel");
}

absl::Status DescribeLink(CompilerCall& request, const std::vector<Option>& options,
                          CompilerJob& job) {
  for (const std::string& word : request.options) {
    if (word == "-time" || word == "-verbose" || word == "-Xptxas=-v") return DeclinedOption(word);
  }
  LinkSpec link{.options = std::move(request.options), .lto = v1::LTO_AS_OPTIONS};
  for (CallItem& input : request.items) {
    if (!IsAsDeclared(input)) return Declined("unusual input");
    link.fragments.push_back({std::move(input.name), Blob(std::move(input.data))});
  }
  const bool to_ptx = HasOption(options, Kind::kLinkToPtx);
  job.is_assembly = request.kind == CompilerCall::Kind::kAssemble;
  if (job.is_assembly) {
    if (link.fragments.size() != 1 || to_ptx) return Declined("unusual input");
    DescribeTrial(options, link, job);
  }
  job.spec.work = std::move(link);
  job.spec.format = to_ptx ? v1::FORMAT_PTX : v1::FORMAT_CUBIN;
  return absl::OkStatus();
}

// The service joins nvJitLink's two logs and its standard error. These lines, which newer versions
// write in every LTO link, are known to be the information log's.
bool IsPlainInfoLog(absl::string_view log) {
  const std::vector<absl::string_view> lines = absl::StrSplit(log, '\n', absl::SkipEmpty());
  return std::all_of(lines.begin(), lines.end(),
                     [](absl::string_view line) { return absl::StartsWith(line, "INFO: "); });
}

void TakeOutput(v1::Output& output, CompilerReply& reply) {
  std::string& data = *output.mutable_data();
  if (output.format() == v1::FORMAT_CUBIN)
    reply.cubin = std::move(data);
  else if (output.format() == v1::FORMAT_LTOIR)
    reply.ltoir = std::move(data);
  else if (output.format() == v1::FORMAT_PTX)
    reply.ptx = std::move(data) + '\0';
}

}  // namespace

absl::StatusOr<CompilerJob> CompilerJob::For(CompilerCall request) {
  static const std::string* const own_view = new std::string(FileSystemView());
  if (request.file_system != *own_view) return Declined("another view of the file system");
  const bool is_compile = request.kind == CompilerCall::Kind::kCompile;
  const std::vector<Option> options =
      is_compile ? ParseOptions(request.options) : ParseLinkOptions(request.options);
  for (const Option& option : options) {
    if (option.kind == Kind::kRefused) return DeclinedOption(option.words.front());
  }
  CUBIND_ASSIGN_OR_RETURN(std::optional<Arch> target, ExactTargetOf(options));
  CompilerJob job;
  job.has_default_target = !target;
  if (!target) {
    if (!is_compile) return Declined("no target");
    CUBIND_ASSIGN_OR_RETURN(target, DefaultTargetOf(request.library));
  }

  job.library = std::move(request.library);
  job.spec.targets = {*target};
  job.spec.working_directory = std::move(request.working_directory);
  job.spec.is_proxy = true;
  job.spec.utc_offset_seconds = request.utc_offset_seconds;
  CUBIND_RETURN_IF_ERROR(is_compile ? DescribeCompile(request, options, job)
                                    : DescribeLink(request, options, job));
  return job;
}

absl::StatusOr<CompilerReply> CompilerJob::ReplyFrom(v1::Result& result) const {
  if (!result.succeeded() && !result.is_repeatable_error()) return Declined(kCodeError);
  std::string& log = *result.mutable_log();
  if (std::holds_alternative<LinkSpec>(spec.work) && !log.empty() &&
      (is_assembly || !IsPlainInfoLog(log))) {
    return Declined("link that writes a log");
  }
  // CUDA 12.8 and later deprecate their own default, but say so only if it is asked for.
  if (has_default_target && absl::StartsWith(log, "nvrtc: warning: Architectures prior to")) {
    log.erase(0, log.find('\n') + 1);
  }
  CompilerReply reply{.kind = CompilerReply::Kind::kServed,
                      .status = result.succeeded() ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION};
  if (is_trial) return reply;
  if (!log.empty()) reply.log = log + '\0';
  TakeOutput(*result.mutable_output(), reply);
  for (v1::Output& output : *result.mutable_other_outputs()) TakeOutput(output, reply);
  for (const v1::LoweredName& lowered : result.lowered_names()) {
    reply.lowered_names.push_back({lowered.expression(), lowered.name()});
  }
  return reply;
}

}  // namespace cubind::agent
