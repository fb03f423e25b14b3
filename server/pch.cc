#include "server/pch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "server/prologue.h"

namespace cubind {
namespace {

// NVRTC names anonymous namespaces and internal symbols after the program. A header that is made
// under a name of its own shows whether the prologue has already fixed those names.
constexpr absl::string_view kProgramName = "cubind.prologue.cu";
constexpr absl::string_view kMangledProgramName = "cubind_prologue_cu";

// Shows the state that a prologue leaves behind, in code, names and warnings. It defines nothing
// but a template, so only the prologue or the random seed can give it its names.
constexpr absl::string_view kCanary = R"(
struct CubindCanary { char first; double second; };
namespace {
template <int> __global__ void CubindCanaryKernel(int* out) {
  int unused;
  *out = sizeof(CubindCanary) + __LINE__;
}
}
)";
constexpr char kCanaryKernel[] = "CubindCanaryKernel<0>";

absl::Status Unfit(absl::string_view why) { return absl::FailedPreconditionError(why); }

Job CanaryJob(Job job) {
  records::Compile& compile = *job.task.mutable_compile();
  compile.set_name(absl::StrCat(FolderOf(compile.name()), kProgramName));
  compile.clear_name_expressions();
  compile.add_name_expressions(kCanaryKernel);
  return job;
}

// Whether the names of anonymous namespaces and internal symbols come from the random seed, or may.
bool MayShowSeed(const Job& job, const Outcome& outcome) {
  const uint32_t seed = RandomSeedOf(job);
  const auto ptx =
      std::ranges::find(outcome.entry.outputs(), v1::FORMAT_PTX, &records::Output::format);
  return seed == 0 || ptx == outcome.entry.outputs().end() ||
         absl::StrContains(outcome.FindOutput(ptx->digest())->data(),
                           absl::StrCat("_", absl::Hex(seed, absl::kZeroPad8)));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Pch>> Pch::Make(const Job& job, Caller& caller,
                                                     const Outcome& expected, const Limits& limits,
                                                     const std::function<bool()>& is_wanted) {
  JobFiles files(job, caller, limits);
  CUBIND_ASSIGN_OR_RETURN(const std::vector<absl::string_view> inputs, files.FetchInputs());
  const Job canary = CanaryJob(job);
  const std::string canary_text = absl::StrCat(PrologueOf(inputs[0]), kCanary);
  std::vector<absl::string_view> canary_inputs = inputs;
  canary_inputs[0] = canary_text;
  const AttemptHooks hooks{is_wanted};

  auto pch = std::make_shared<Pch>();
  pch->file_ = UniqueFd(memfd_create("cubind-pch", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!pch->file_.valid()) return ErrnoStatus(absl::StatusCode::kUnavailable, "memfd_create");
  PchOrder order{worker::Compile::CREATE_PCH, pch->file_.get()};
  JobFiles making = files.CopyFor(canary);
  making.Trace(pch->steps_);
  const Attempt made = RunAttempt(canary, canary_inputs, making, limits, hooks, &order);
  CUBIND_RETURN_IF_ERROR(made.outcome.status);
  if (!made.outcome.succeeded) return Unfit("the prologue does not compile by itself");
  if (made.header_bytes < kMinPchHeaderBytes) return Unfit("the prologue is too small to pay");
  if (made.uses_clock || making.uses_program_name()) {
    return Unfit("it uses the clock or __BASE_FILE__");
  }
  pch->parent_ = order.parent;
  CUBIND_RETURN_IF_ERROR(pch->CheckContent());

  const std::optional<Attempt> again = pch->Compile(canary, canary_inputs, files, limits, hooks);
  pch->has_external_definition_ = !MayShowSeed(canary, made.outcome);
  if (!again || again->outcome.entry.log() != made.outcome.entry.log() ||
      (!pch->has_external_definition_ && !again->Equals(made.outcome)))
    return Unfit("it changes warnings or names");
  if (again->header_bytes >= made.header_bytes) return Unfit("NVRTC does not use it");
  const std::optional<Attempt> real = pch->Compile(job, inputs, files, limits, hooks);
  if (!real || !real->Equals(expected) || real->outcome.key != expected.key) {
    return Unfit("it changes the result");
  }
  return pch;
}

std::optional<Attempt> Pch::Compile(const Job& job, absl::Span<const absl::string_view> inputs,
                                    const JobFiles& files, const Limits& limits,
                                    const AttemptHooks& hooks) const {
  JobFiles replayed = files.CopyFor(job);
  if (!replayed.Replay(steps_)) return std::nullopt;
  // A descriptor that is merely passed on would share its position between the workers.
  const UniqueFd own(
      open(absl::StrCat("/proc/self/fd/", file_.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!own.valid()) return std::nullopt;
  PchOrder order{worker::Compile::USE_PCH, own.get(), parent_};
  Attempt attempt = RunAttempt(job, inputs, replayed, limits, hooks, &order);
  if (has_external_definition_ && attempt.outcome.succeeded && MayShowSeed(job, attempt.outcome))
    return std::nullopt;
  return attempt;
}

absl::Status Pch::CheckContent() {
  size_ = std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0);
  // No worker can alter what the others will load.
  if (size_ == 0 ||
      fcntl(file_.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0) {
    return Unfit("NVRTC made none");
  }
  std::string window(size_t{1} << 20, '\0');
  for (uint64_t offset = 0; offset < size_; offset += window.size() - kMangledProgramName.size()) {
    const ssize_t count =
        pread(file_.get(), window.data(), window.size(), static_cast<off_t>(offset));
    if (count < 0) return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot read it");
    if (memmem(window.data(), count, kMangledProgramName.data(), kMangledProgramName.size()) !=
        nullptr) {
      return Unfit("the prologue fixes the names of anonymous namespaces");
    }
  }
  return absl::OkStatus();
}

}  // namespace cubind
