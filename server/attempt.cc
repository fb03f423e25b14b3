#include "server/attempt.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/options.h"
#include "base/status.h"
#include "base/virtual_path.h"
#include "cache/keys.h"

namespace cubind {
namespace {

// A worker that holds more between jobs is replaced: some versions of the libraries leak.
constexpr uint64_t kMaxIdleMemory = uint64_t{1} << 30;

worker::Job ToWorkerJob(const Job& job) {
  const records::Task& task = job.task;
  worker::Job order;
  order.set_target(task.target());
  *order.mutable_options() = task.options();
  if (task.has_link()) {
    order.mutable_link()->set_inputs(task.link().inputs_size());
    order.mutable_link()->set_lto(task.link().lto());
    order.mutable_link()->set_to_ptx(task.link().to_ptx());
    return order;
  }
  worker::Compile& compile = *order.mutable_compile();
  compile.set_name(task.compile().name());
  for (const records::Header& header : task.compile().headers())
    compile.add_header_names(header.name());
  *compile.mutable_name_expressions() = task.compile().name_expressions();
  compile.set_working_directory(task.compile().working_directory());
  compile.set_random_seed(RandomSeedOf(job));
  const size_t toolkit_folders =
      task.compile().toolkit_headers() ? job.toolchain->layout().include_folders.size() : 0;
  for (size_t i = 0; i < toolkit_folders; ++i)
    order.add_options(absl::StrCat("--include-path=", kToolkitPrefix, i));
  return order;
}

void TakeResult(WorkerResult result, Outcome& outcome) {
  const worker::Done& done = result.done;
  if (done.verdict() == worker::Done::BAD_INPUT)
    outcome.status = absl::InvalidArgumentError(done.log());
  if (done.verdict() == worker::Done::FAULT)
    outcome.status = absl::InternalError("the compiler failed: " + done.log());
  outcome.succeeded = done.verdict() == worker::Done::SUCCEEDED;
  outcome.entry.set_log(done.log());
  *outcome.entry.mutable_lowered_names() = done.lowered_names();
  outcome.outputs = std::move(result.outputs);
  for (int i = 0; i < done.outputs_size(); ++i) {
    records::Output* output = outcome.entry.add_outputs();
    output->set_format(done.outputs(i));
    output->set_digest(outcome.outputs[i].digest().bytes());
  }
}

absl::StatusOr<WorkerResult> RunOnWorker(const Job& job, absl::Span<const absl::string_view> inputs,
                                         JobFiles& files, const Limits& limits,
                                         const AttemptHooks& hooks, PchOrder* pch) {
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<WorkerProcess> worker, job.toolchain->TakeWorker());
  worker::Job order = ToWorkerJob(job);
  if (pch != nullptr && pch->mode == worker::Compile::CREATE_PCH) pch->parent = worker->parent();
  const bool has_pch = pch != nullptr && pch->parent.lock() == worker->parent();
  if (has_pch) order.mutable_compile()->set_pch(pch->mode);
  hooks.started();
  const auto answer = [&](const v1::Probe& probe) { return files.Answer(probe); };
  CUBIND_ASSIGN_OR_RETURN(
      WorkerResult result,
      worker->Run(order, inputs, limits, {answer, hooks.is_wanted}, has_pch ? pch->file : -1));

  // A damaged input can leave nvJitLink's memory in any state.
  const worker::Done::Verdict verdict = result.done.verdict();
  const bool is_suspect = verdict == worker::Done::FAULT ||
                          (job.task.has_link() && verdict == worker::Done::CODE_ERROR);
  if (!is_suspect && worker->PrivateMemory() < std::min(kMaxIdleMemory, limits.job_memory / 2)) {
    job.toolchain->ReturnWorker(std::move(worker));
  }
  return result;
}

}  // namespace

// One seed for all would give the anonymous kernels of two units one name.
uint32_t RandomSeedOf(const Job& job) {
  if (HasOption(OptionsOf(job.task), Option::Kind::kRandomSeed)) return 0;
  uint32_t seed = 0;
  std::memcpy(&seed, job.key.view().data(), sizeof seed);
  return std::max(seed >> 1, 1U);
}

bool Attempt::Equals(const Outcome& other) const {
  const auto same_name = [](const v1::LoweredName& a, const v1::LoweredName& b) {
    return a.name() == b.name();
  };
  return outcome.succeeded && other.succeeded && outcome.entry.log() == other.entry.log() &&
         std::ranges::equal(outcome.outputs, other.outputs, {}, &Blob::digest, &Blob::digest) &&
         std::ranges::equal(outcome.entry.lowered_names(), other.entry.lowered_names(), same_name);
}

Attempt RunAttempt(const Job& job, absl::Span<const absl::string_view> inputs, JobFiles& files,
                   const Limits& limits, const AttemptHooks& hooks, PchOrder* pch) {
  const absl::Time start = absl::Now();
  absl::StatusOr<WorkerResult> result = RunOnWorker(job, inputs, files, limits, hooks, pch);
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  if (job.toolchain->HasChanged()) {
    result = absl::AbortedError("the toolchain changed during the job");
  }

  Attempt attempt{
      {.status = result.status()}, files.TakeRecipe(), files.uses_clock(), files.header_bytes()};
  Outcome& outcome = attempt.outcome;
  if (result.ok()) TakeResult(*std::move(result), outcome);
  outcome.entry.set_build_seconds(seconds);
  outcome.client_files = attempt.recipe.client_files();
  outcome.key = ResultKey(job.key, ManifestDigest(outcome.client_files),
                          ManifestDigest(attempt.recipe.toolkit_files()));
  outcome.may_change = attempt.uses_clock || !outcome.client_files.files().empty();
  return attempt;
}

}  // namespace cubind
