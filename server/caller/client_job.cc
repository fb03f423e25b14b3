#include "server/caller/client_job.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "cache/keys.h"
#include "server/caller/manifest_recorder.h"

namespace cubind {
namespace {

absl::StatusOr<records::Manifest> ManifestOf(const v1::Deposit& deposit, const Limits& limits) {
  ManifestRecorder recorder;
  size_t files_read = 0;
  for (const v1::Observation& file : deposit.manifest()) {
    const FileState state = StateOf(file);
    if (!v1::FileKind_IsValid(file.kind()) || (!file.digest().empty() && !state.digest)) {
      return absl::InvalidArgumentError("an observation has a bad kind or digest");
    }
    v1::Probe probe;
    probe.set_path(file.path());
    probe.set_read(state.digest.has_value());
    recorder.Add(probe, state);
    if (probe.read()) ++files_read;
  }
  CUBIND_RETURN_IF_ERROR(CheckCount("files", files_read, limits.max_files, "--max-files"));
  return recorder.Take();
}

absl::StatusOr<Outcome> Take(const v1::Deposit& deposit, const Job& job, Caller& caller) {
  if (!deposit.succeeded()) {
    return absl::FailedPreconditionError("the client that ran it first had nothing to store");
  }
  records::Recipe recipe;
  *recipe.mutable_task() = job.task;
  CUBIND_ASSIGN_OR_RETURN(*recipe.mutable_client_files(), ManifestOf(deposit, caller.limits()));
  CUBIND_RETURN_IF_ERROR(
      CheckCount("outputs", deposit.files_size(), caller.limits().max_files, "--max-files"));

  Outcome::Built built;
  built.key = ResultKey(job.key, ManifestDigest(recipe.client_files()), ManifestDigest({}));
  built.may_change = !deposit.manifest().empty();
  const double seconds = deposit.build_seconds();
  built.entry.set_build_seconds(std::isfinite(seconds) ? std::max(seconds, 0.0) : 0);
  std::vector<WantedBlob> wanted;
  absl::flat_hash_set<std::string> names;
  for (const v1::NamedFile& file : deposit.files()) {
    const std::optional<Digest> digest = Digest::FromBytes(file.digest());
    if (!digest || !names.insert(file.name()).second) {
      return absl::InvalidArgumentError("a deposit's file has a bad digest, or another's name");
    }
    wanted.push_back({*digest, file.name()});
    records::Output& output = *built.entry.add_outputs();
    output.set_name(file.name());
    output.set_digest(file.digest());
  }
  CUBIND_ASSIGN_OR_RETURN(built.outputs, caller.blobs().TakeOutputs(wanted));
  return Outcome{std::move(built), std::move(recipe)};
}

}  // namespace

Outcome RunOnClient(const Job& job, Caller& caller) {
  const absl::StatusOr<v1::Deposit> deposit = caller.AskToRun();
  if (!deposit.ok()) return Outcome::Of(deposit.status());
  absl::StatusOr<Outcome> outcome = Take(*deposit, job, caller);
  return outcome.ok() ? *std::move(outcome) : Outcome::Of(outcome.status());
}

}  // namespace cubind
