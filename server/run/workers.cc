#include "server/run/workers.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/version.h"
#include "cache/keys.h"
#include "server/worker/job_clock.h"

namespace cubind {
namespace {

// Each holds a few processes.
constexpr size_t kMaxPools = 16;

// Compiles only if the library's file calls are all seen, identities of files included.
constexpr absl::string_view kTrialSource =
    "#include \"/one.h\"\n#include \"/alias.h\"\n__device__ Trial trial();";
constexpr absl::string_view kTrialHeader = "#pragma once\nstruct Trial {};\n";

absl::StatusOr<WorkerResult> CompileTrial(WorkerProcess& worker, int architecture) {
  worker::Job job;
  job.set_target(absl::StrCat("sm_", architecture));
  job.mutable_compile()->set_name("trial.cu");
  job.mutable_compile()->set_working_directory("/");
  const auto answer = [](const v1::Probe& probe) -> absl::StatusOr<FileAnswer> {
    const bool exists = probe.path() == "/one.h" || probe.path() == "/alias.h";
    return exists ? FileAnswer{FileKind::kRegular, 1, {}, kTrialHeader} : FileAnswer();
  };
  return worker.Run(job, {kTrialSource}, Limits(), {answer, [] { return true; }});
}

absl::StatusOr<WorkerResult> RunOn(WorkerProcess& worker, const Attempt& attempt,
                                   const Limits& limits, const SpareCores& spare_cores,
                                   bool has_clock) {
  worker::Job order = attempt.job.tool->OrderFor(attempt.job);
  attempt.files.paths().MakeReal(order);
  if (has_clock) {
    order.mutable_compile()->set_has_clock(true);
    order.mutable_compile()->set_utc_offset_seconds(
        attempt.files.caller().terms().utc_offset_seconds);
  } else if (order.has_compile()) {
    auto& options = *order.mutable_options();
    options.Add(std::begin(worker::kNoClockOptions), std::end(worker::kNoClockOptions));
    std::rotate(options.begin(), options.end() - std::size(worker::kNoClockOptions), options.end());
  }
  const auto answer = [&](const v1::Probe& real) {
    const v1::Probe probe = attempt.files.InVirtualTerms(real);
    return attempt.pch != nullptr ? attempt.pch->answer(probe) : attempt.files.Answer(probe);
  };
  WorkerProcess::Hooks hooks{answer, attempt.hooks.is_wanted};
  // One that splits its work may do so by the number of its cores.
  const auto splits = [](const std::string& word) {
    return absl::StrContains(word, "split-compile");
  };
  if (std::ranges::none_of(order.options(), splits)) hooks.spare_cores = &spare_cores;
  if (PchOrder* pch = attempt.pch) {
    if (pch->mode == worker::Compile::CREATE_PCH) pch->parent = worker.parent();
    if (!worker.parent()->hello().makes_pch() || pch->parent.lock() != worker.parent()) {
      return absl::FailedPreconditionError("this NVRTC has none");
    }
    order.mutable_compile()->set_pch(pch->mode);
  }
  attempt.hooks.started();
  return worker.Run(order, attempt.inputs, limits, hooks,
                    attempt.pch != nullptr ? attempt.pch->file : -1);
}

// NVRTC and nvJitLink report this as they do an error in the code. They indent the code's own
// lines.
bool RanOutOfMemory(absl::string_view log) {
  constexpr absl::string_view kEndings[] = {
      "catastrophic error: out of memory", "fatal   : out of memory",
      "fatal   : Memory allocation failure", "heap memory may be exhausted.",
      "_ERROR_OUT_OF_MEMORY"};
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    const auto ends_it = [&](absl::string_view ending) { return absl::EndsWith(line, ending); };
    if (!absl::StartsWith(line, " ") && !absl::StrContains(line, "#error") &&
        std::ranges::any_of(kEndings, ends_it))
      return true;
  }
  return false;
}

Outcome OutcomeOf(absl::StatusOr<WorkerResult> result) {
  if (!result.ok()) return Outcome::Of(result.status());
  const worker::Done& done = result->done;
  if (done.verdict() != worker::Done::SUCCEEDED && RanOutOfMemory(done.log())) {
    return Outcome::Of(absl::ResourceExhaustedError("the worker ran out of memory"));
  }
  if (done.verdict() == worker::Done::BAD_INPUT) {
    return Outcome::Of(absl::InvalidArgumentError(done.log()));
  }
  if (done.verdict() == worker::Done::FAULT) {
    return Outcome::Of(absl::InternalError("the compiler failed: " + done.log()));
  }
  Verdict verdict{.outputs = std::move(result->outputs)};
  verdict.entry.set_log(done.log());
  *verdict.entry.mutable_lowered_names() = done.lowered_names();
  for (int i = 0; i < done.outputs_size(); ++i) {
    records::Output* output = verdict.entry.add_outputs();
    output->set_format(done.outputs(i));
    output->set_digest(verdict.outputs[i].digest().bytes());
  }
  if (done.verdict() == worker::Done::SUCCEEDED) return {Outcome::Built{std::move(verdict)}};
  return {Outcome::CodeError{std::move(verdict)}};
}

}  // namespace

Outcome Workers::Run(const Attempt& attempt) {
  const absl::Time start = absl::Now();
  const auto run = [&](bool has_clock) -> absl::StatusOr<WorkerResult> {
    if (has_clock && attempt.pch != nullptr) {
      return absl::FailedPreconditionError("it uses the clock");
    }
    return WithWorker(*attempt.job.toolchain, [&](WorkerProcess& worker) {
      return RunOn(worker, attempt, config_.limits, spare_cores_, has_clock);
    });
  };
  // A job gets a clock only once it has shown a need for one. See worker/job_clock.h.
  absl::StatusOr<WorkerResult> result = run(false);
  const bool uses_clock = result.ok() && result->done.wants_clock();
  if (uses_clock) result = run(true);
  Outcome outcome = OutcomeOf(std::move(result));
  outcome.recipe = attempt.files.TakeRecipe();
  outcome.is_repeatable = !uses_clock;
  if (Verdict* verdict = outcome.verdict()) {
    records::Recipe& recipe = outcome.recipe;
    verdict->may_change = uses_clock || !recipe.client_files().files().empty();
    if (absl::Status status = attempt.files.Generalise(recipe, *verdict); !status.ok()) {
      return Outcome::Of(std::move(status));
    }
    verdict->entry.set_build_seconds(absl::ToDoubleSeconds(absl::Now() - start));
    verdict->key = ResultKey(attempt.job.key, ManifestDigest(recipe.client_files()),
                             ManifestDigest(recipe.toolkit_files()));
  }
  return outcome;
}

absl::Status Workers::Try(Toolchain& toolchain) {
  v1::ToolchainInfo& info = toolchain.info;
  const auto learn = [&](WorkerProcess& worker) -> absl::StatusOr<WorkerResult> {
    const worker::Hello& hello = worker.parent()->hello();
    info.set_version(CudaVersionText(hello.version()));
    *info.mutable_architectures() = hello.architectures();
    info.set_seccomp(worker.sandbox().seccomp());
    info.set_landlock(worker.sandbox().landlock());
    if (toolchain.layout.nvrtc.empty()) return WorkerResult();
    return CompileTrial(worker, hello.architectures(0));
  };
  CUBIND_ASSIGN_OR_RETURN(const WorkerResult result, WithWorker(toolchain, learn));
  if (result.done.verdict() == worker::Done::SUCCEEDED) return absl::OkStatus();
  return absl::FailedPreconditionError("a trial compile in the sandbox failed: " +
                                       result.done.log());
}

absl::StatusOr<WorkerResult> Workers::WithWorker(const Toolchain& toolchain, const Use& use) {
  const std::shared_ptr<WorkerPool> pool = PoolFor(toolchain);
  absl::StatusOr<std::unique_ptr<WorkerProcess>> worker = pool->Take();
  absl::StatusOr<WorkerResult> result = worker.ok() ? use(**worker) : worker.status();
  if (worker.ok()) pool->Retire(*std::move(worker));
  if (pool->HasChanged()) return absl::AbortedError("the toolchain changed during the job");
  return result;
}

std::shared_ptr<WorkerPool> Workers::PoolFor(const Toolchain& toolchain) {
  decltype(pools_) ended;  // They end after the lock is released.
  const absl::MutexLock lock(&mutex_);
  const auto known =
      std::ranges::find(pools_, toolchain.info.id(), &decltype(pools_)::value_type::first);
  if (known != pools_.end() && !known->second->HasChanged()) {
    pools_.splice(pools_.begin(), pools_, known);
    return known->second;
  }
  if (known != pools_.end()) ended.splice(ended.end(), pools_, known);
  if (pools_.size() == kMaxPools) ended.splice(ended.end(), pools_, std::prev(pools_.end()));
  auto pool = std::make_shared<WorkerPool>(toolchain, config_.workers);
  return pools_.emplace_front(toolchain.info.id(), std::move(pool)).second;
}

}  // namespace cubind
