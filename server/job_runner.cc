#include "server/job_runner.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/options.h"
#include "base/virtual_path.h"
#include "cache/keys.h"
#include "server/job_files.h"

namespace cubind {
namespace {

// A worker that holds more between jobs is replaced: some versions of the libraries leak.
constexpr uint64_t kMaxIdleMemory = uint64_t{1} << 30;

// One seed for all would give the anonymous kernels of two units one name.
uint32_t RandomSeedOf(const Job& job) {
  const std::vector<std::string> words(job.task.options().begin(), job.task.options().end());
  if (HasOption(ParseOptions(words), Option::Kind::kRandomSeed)) return 0;
  uint32_t seed = 0;
  std::memcpy(&seed, job.key.view().data(), sizeof seed);
  return std::max(seed >> 1, 1U);
}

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

void LogJob(const Job& job, const Caller& caller, const Outcome& outcome) {
  const auto quoted = [](absl::string_view text) {
    return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, 200)), "\"");
  };
  const std::string result = !outcome.status.ok() ? absl::StatusCodeToString(outcome.status.code())
                             : outcome.succeeded  ? "OK"
                                                  : "CODE_ERROR";
  LogInfo(absl::StrFormat(
      "job kind=%s name=%s target=%s result=%s seconds=%.3f key=%s toolchain=%s client=%s",
      job.task.has_link() ? "link" : "compile", quoted(NameOf(job.task)), job.task.target(), result,
      outcome.entry.build_seconds(), outcome.key.Hex().substr(0, 16), job.toolchain->info().id(),
      quoted(caller.terms().name)));
}

}  // namespace

Outcome JobRunner::Run(const Job& job, Caller& caller, const std::function<bool()>& is_wanted) {
  JobFiles files(job, caller, limits_);
  double seconds = 0;
  absl::StatusOr<WorkerResult> result = RunOnWorker(job, files, is_wanted, seconds);
  if (job.toolchain->HasChanged())
    result = absl::AbortedError("the toolchain changed during the job");

  Outcome outcome{.status = result.status()};
  if (result.ok()) TakeResult(*std::move(result), outcome);
  records::Recipe recipe = files.TakeRecipe();
  outcome.entry.set_build_seconds(seconds);
  outcome.key = ResultKey(job.key, ManifestDigest(recipe.client_files()),
                          ManifestDigest(recipe.toolkit_files()));
  outcome.client_files = recipe.client_files();
  outcome.may_change = files.uses_clock() || !recipe.client_files().files().empty();

  CountFault(outcome.status);
  if (outcome.status.ok() && !outcome.succeeded) ++counters_.code_errors;
  if (outcome.status.ok() && !caller.terms().is_background) misses_.Add(recipe, files.uses_clock());
  if (outcome.succeeded && !files.uses_clock()) {
    cache_.PutResult(job.key, outcome.key, recipe, outcome.outputs, outcome.entry);
    outcome.recipe = std::move(recipe);
  }
  LogJob(job, caller, outcome);
  return outcome;
}

absl::StatusOr<WorkerResult> JobRunner::RunOnWorker(const Job& job, JobFiles& files,
                                                    const std::function<bool()>& is_wanted,
                                                    double& seconds) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<absl::string_view> inputs, files.FetchInputs());
  CUBIND_ASSIGN_OR_RETURN(std::unique_ptr<WorkerProcess> worker, job.toolchain->TakeWorker());
  ++(job.task.has_link() ? counters_.links : counters_.compiles);
  const absl::Time start = absl::Now();
  absl::StatusOr<WorkerResult> result =
      worker->Run(ToWorkerJob(job), inputs, limits_,
                  {[&](const v1::Probe& probe) { return files.Answer(probe); }, is_wanted});
  seconds = absl::ToDoubleSeconds(absl::Now() - start);
  (job.task.has_link() ? counters_.link_times : counters_.compile_times).Add(seconds);
  if (!result.ok()) return result;

  // A damaged input can leave nvJitLink's memory in any state.
  const worker::Done::Verdict verdict = result->done.verdict();
  const bool is_suspect = verdict == worker::Done::FAULT ||
                          (job.task.has_link() && verdict == worker::Done::CODE_ERROR);
  if (!is_suspect && worker->PrivateMemory() < std::min(kMaxIdleMemory, limits_.job_memory / 2)) {
    job.toolchain->ReturnWorker(std::move(worker));
  }
  return result;
}

void JobRunner::CountFault(const absl::Status& status) {
  if (absl::IsInternal(status)) ++counters_.worker_crashes;
  if (absl::IsDeadlineExceeded(status)) ++counters_.job_timeouts;
  if (absl::IsResourceExhausted(status)) ++counters_.job_memory_kills;
}

}  // namespace cubind
