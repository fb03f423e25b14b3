#include "server/pch/pch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/manifest/held_names.h"
#include "base/manifest/virtual_path.h"
#include "base/os/file_search.h"
#include "base/status.h"
#include "server/pch/prologue.h"
#include "server/tool/name_traces.h"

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
  job.is_stand_in = true;
  return job;
}

// Whether the names of anonymous namespaces and internal symbols come from the random seed, or may.
bool MayShowSeed(const Job& job, const Verdict& verdict) {
  const records::Output* ptx = verdict.FindOutput(v1::FORMAT_PTX);
  return job.seed == 0 || ptx == nullptr || ShowsSeed(verdict.BytesOf(*ptx)->data(), job.seed);
}

// Whether both gave the same code, names and log.
bool AreEqual(const Verdict& a, const Verdict& b) {
  const auto name = [](const v1::LoweredName& lowered) { return lowered.name(); };
  return a.entry.log() == b.entry.log() &&
         std::ranges::equal(a.outputs, b.outputs, {}, &Blob::digest, &Blob::digest) &&
         std::ranges::equal(a.entry.lowered_names(), b.entry.lowered_names(), {}, name, name);
}

// Of a header's other spellings, only those with "./" in them are known to count as the same name.
std::string NameForOnce(const std::string& path) {
  return absl::StrReplaceAll(path, {{"/./", "/"}});
}

// The client has no file of the canary's name, and may no longer be there to say so.
bool IsCanarysName(const Job& job, const v1::Probe& probe) {
  return FileNameOf(probe.path()) == kProgramName && probe.path() == job.task.compile().name();
}

}  // namespace

bool FindsFilesBesideSource(const records::Recipe& recipe) {
  const std::string folder = VirtualFolder(kSourceLabel) + "/";
  return std::ranges::any_of(recipe.client_files().files(), [&](const records::File& file) {
    return file.kind() != v1::FILE_KIND_MISSING && absl::StartsWith(file.path(), folder) &&
           file.path() != recipe.task().compile().name();
  });
}

absl::StatusOr<std::shared_ptr<const Pch>> Pch::Make(const Job& job, Caller& caller,
                                                     const Verdict& expected,
                                                     const AttemptRunner& run,
                                                     const AttemptHooks& hooks) {
  JobInputs read(job, caller);
  CUBIND_ASSIGN_OR_RETURN(const std::vector<absl::string_view> inputs, read.FetchNamed());
  const Job canary = CanaryJob(job);
  const std::string canary_text = absl::StrCat(PrologueOf(inputs[0]), kCanary);
  std::vector<absl::string_view> canary_inputs = inputs;
  canary_inputs[0] = canary_text;

  auto pch = std::make_shared<Pch>();
  pch->file_ = UniqueFd(memfd_create("cubind-pch", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!pch->file_.valid()) return ErrnoStatus(absl::StatusCode::kUnavailable, "memfd_create");
  JobFiles making(canary, caller, read);
  const Outcome made = pch->Create({canary, canary_inputs, making, hooks}, run);
  CUBIND_RETURN_IF_ERROR(made.status());
  if (made.built() == nullptr) return Unfit("the prologue does not compile by itself");
  if (making.header_bytes() < kMinPchHeaderBytes) return Unfit("the prologue is too small to pay");
  if (making.inputs().uses_program_name()) return Unfit("it uses __BASE_FILE__");
  CUBIND_RETURN_IF_ERROR(pch->CheckContent());
  pch->headers_ = making.headers();
  if (FindsFilesBesideSource(made.recipe)) {
    pch->folder_ = std::string(FolderOf(making.paths().program()));
  }

  JobFiles trying(canary, caller, read);
  const Outcome again =
      pch->Compile({canary, canary_inputs, trying, hooks}, run).value_or(Outcome());
  pch->has_external_definition_ = !MayShowSeed(canary, *made.built());
  if (again.built() == nullptr || again.built()->entry.log() != made.built()->entry.log() ||
      (!pch->has_external_definition_ && !AreEqual(*again.built(), *made.built()))) {
    return Unfit("it changes warnings or names");
  }
  if (trying.header_bytes() >= making.header_bytes()) return Unfit("NVRTC does not use it");

  JobFiles files(job, caller, read);
  const Outcome real = pch->Compile({job, inputs, files, hooks}, run).value_or(Outcome());
  if (real.built() == nullptr || !AreEqual(*real.built(), expected) ||
      real.built()->key != expected.key) {
    return Unfit("it changes the result");
  }
  return pch;
}

Outcome Pch::Create(Attempt canary, const AttemptRunner& run) {
  PchOrder order{worker::Compile::CREATE_PCH, file_.get()};
  order.answer = [&](const v1::Probe& probe) -> absl::StatusOr<FileAnswer> {
    if (IsCanarysName(canary.job, probe)) return FileAnswer();
    CUBIND_ASSIGN_OR_RETURN(const FileAnswer found, canary.files.Answer(probe));
    steps_.push_back({probe, {found.kind, found.inode, found.digest}});
    if (found.digest) {
      read_inodes_.insert(found.inode);
      read_paths_.insert(NameForOnce(probe.path()));
    }
    return found;
  };
  canary.pch = &order;
  Outcome outcome = run(canary);
  parent_ = order.parent;
  return outcome;
}

std::optional<Outcome> Pch::Compile(Attempt attempt, const AttemptRunner& run) const {
  if (folder_ && *folder_ != FolderOf(attempt.files.paths().program())) return std::nullopt;
  if (!Replay(attempt.job, attempt.files)) return std::nullopt;
  attempt.files.Assume(headers_);
  // A descriptor that is merely passed on would share its position between the workers.
  const UniqueFd own(open(PathOfDescriptor(file_.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (!own.valid()) return std::nullopt;
  PchOrder order{worker::Compile::USE_PCH, own.get(), parent_};
  order.answer = [&](const v1::Probe& probe) -> absl::StatusOr<FileAnswer> {
    if (IsCanarysName(attempt.job, probe)) return FileAnswer();
    CUBIND_ASSIGN_OR_RETURN(const FileAnswer found, attempt.files.Answer(probe));
    // A plain compile remembers #pragma once by the file, but a precompiled header by its name.
    if (found.digest && read_inodes_.contains(found.inode) &&
        !read_paths_.contains(NameForOnce(probe.path()))) {
      return Unfit("the body includes a header of the prologue by another name");
    }
    return found;
  };
  attempt.pch = &order;
  Outcome outcome = run(attempt);
  if (has_external_definition_ && outcome.built() != nullptr &&
      MayShowSeed(attempt.job, *outcome.built())) {
    return std::nullopt;
  }
  return outcome;
}

// Makes and records the making's look-ups. Returns whether they all find the same.
bool Pch::Replay(const Job& job, JobFiles& files) const {
  return std::ranges::all_of(steps_, [&](const Step& then) {
    // NVRTC would take the source itself for a header of its name.
    if (then.probe.path() == job.task.compile().name()) return false;
    const absl::StatusOr<FileAnswer> now = files.Look(then.probe);
    return now.ok() && now->kind == then.found.kind && now->inode == then.found.inode &&
           now->digest == then.found.digest;
  });
}

absl::Status Pch::CheckContent() {
  size_ = std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0);
  // No worker can alter what the others will load.
  if (size_ == 0 ||
      fcntl(file_.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0) {
    return Unfit("NVRTC made none");
  }
  CUBIND_ASSIGN_OR_RETURN(const auto name_at, FindInFile(file_, kMangledProgramName));
  return name_at ? Unfit("the prologue fixes the names of anonymous namespaces") : absl::OkStatus();
}

}  // namespace cubind
