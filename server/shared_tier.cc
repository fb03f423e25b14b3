#include "server/shared_tier.h"

#include "base/credential_files.h"
#include "base/log.h"
#include "base/status.h"
#include "cache/keys.h"

namespace cubind {
namespace {

constexpr size_t kShortSecret = 16;

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  if (path.empty()) {
    LogWarning(
        "without --shared-cache-secret-file, whoever can write to the shared cache can plant a "
        "kernel");
    return "";
  }
  CUBIND_ASSIGN_OR_RETURN(std::string secret, ReadSecretFile("--shared-cache-secret-file", path));
  if (secret.empty()) {
    return absl::InvalidArgumentError("--shared-cache-secret-file: " + path + " is empty");
  }
  if (secret.size() < kShortSecret) {
    LogWarning("the secret in " + path + " is short; make one with `openssl rand -hex 32`");
  }
  return secret;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedTier>> SharedTier::Open(const Config& config) {
  const Config::SharedCache& flags = config.shared_cache;
  if (flags.url.empty()) return nullptr;
  absl::StatusOr<ValkeyUrl> url = ValkeyUrl::Parse(flags.url);
  if (!url.ok()) return WithContext(url.status(), "--shared-cache (CUBIND_SHARED_CACHE)");
  ValkeyOptions options{*std::move(url), flags.password_file, flags.ca, flags.cert, flags.key};
  CUBIND_RETURN_IF_ERROR(ValkeyConnection::CheckFiles(options));
  CUBIND_ASSIGN_OR_RETURN(std::string secret, ReadSecret(flags.secret_file));
  return std::make_unique<SharedTier>(std::move(options), std::move(secret),
                                      config.limits.job_timeout);
}

SharedTier::SharedTier(ValkeyOptions options, std::string secret, absl::Duration job_timeout)
    : job_timeout_(job_timeout), client_(std::move(options)), results_(store_, std::move(secret)) {}

absl::StatusOr<std::optional<Answer>> SharedTier::Find(const Job& job, CacheSearch& search) {
  ResultCache& local = search.cache();
  const Digest nothing = Blob().digest();
  if (auto answer = Import(job, ResultKey(job.key, nothing, nothing), local)) return answer;
  if (job.task.has_link()) return std::nullopt;
  for (const Shape& shape : results_.GetShapes(job.key)) {
    for (const Digest& list : {shape.client_probes, shape.toolkit_probes}) {
      if (list == nothing || local.HasBlob(list)) continue;
      if (const std::optional<Blob> blob = results_.GetBlob(list.view())) local.PutBlobs({*blob});
    }
    CUBIND_ASSIGN_OR_RETURN(const std::optional<Digest> key, search.KeyOf(job, shape));
    if (!key) continue;
    if (auto answer = Import(job, *key, local)) return answer;
  }
  return std::nullopt;
}

std::unique_ptr<Leases::Wait> SharedTier::Await(const Leases::Sighting& sighting, Caller& caller) {
  return std::make_unique<Leases::Wait>(leases_, sighting.job_key, job_timeout_,
                                        [&caller] { caller.Wake(); });
}

Scheduler::Work SharedTier::UnderLease(Leases::Sighting sighting, bool may_defer,
                                       Scheduler::Work work) {
  return [this, may_defer, sighting = std::move(sighting),
          work = std::move(work)](const std::function<bool()>& is_wanted) -> Outcome {
    Leases::Lease lease(leases_, sighting);
    if (lease.is_refused() && may_defer) return {.is_deferred = true};
    Outcome outcome = work(is_wanted);
    if (outcome.recipe && results_
                              .PutResult(sighting.task_key, outcome.key,
                                         {outcome.entry, *outcome.recipe, outcome.outputs})
                              .ok()) {
      lease.NoteResultShared();
    }
    return outcome;
  };
}

std::optional<Answer> SharedTier::Import(const Job& job, const Digest& key, ResultCache& local) {
  std::optional<SharedResults::Result> result = results_.GetResult(key);
  if (!result) return std::nullopt;
  // Equal in all that the key covers. The rest, such as the library's path, is this machine's.
  *result->recipe.mutable_task() = job.task;
  local.PutResult(job.key, key, result->recipe, result->outputs, result->entry);
  return Answer{std::make_shared<const Outcome>(
                    Outcome{.succeeded = true,
                            .may_change = !result->recipe.client_files().files().empty(),
                            .key = key,
                            .entry = std::move(result->entry),
                            .outputs = std::move(result->outputs)}),
                v1::ORIGIN_SHARED_CACHE};
}

}  // namespace cubind
