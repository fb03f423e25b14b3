#include "server/cache_search.h"

#include "cache/keys.h"
#include "server/job_files.h"

namespace cubind {
namespace {

// The digest of an empty list of probes, and of an empty manifest too.
const Digest& Nothing() {
  static const Digest digest = Digest::Of("");
  return digest;
}

}  // namespace

CacheSearch::CacheSearch(ResultCache& cache, Caller& caller, const v1::BuildRequest& request)
    : cache_(cache), caller_(caller) {
  for (const v1::Confirmation& confirmation : request.confirmations()) {
    const std::optional<Digest> list_id = Digest::FromBytes(confirmation.list_id());
    const std::optional<Digest> manifest = Digest::FromBytes(confirmation.manifest_digest());
    if (list_id && manifest) client_digests_[{confirmation.source(), *list_id}] = manifest;
  }
}

absl::StatusOr<std::optional<Answer>> CacheSearch::Find(const Job& job) {
  if (auto answer = Read(job, ResultKey(job.key, Nothing(), Nothing()), false)) return answer;
  if (job.task.has_link()) return std::nullopt;
  for (const Shape& shape : cache_.GetShapes(job.key)) {
    CUBIND_ASSIGN_OR_RETURN(const std::optional<Digest> key, KeyOf(job, shape));
    if (!key) continue;
    if (auto answer = Read(job, *key, shape.client_probes != Nothing())) return answer;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Digest>> CacheSearch::KeyOf(const Job& job, const Shape& shape) {
  CUBIND_ASSIGN_OR_RETURN(const std::optional<Digest> client,
                          ClientDigest(job.source, shape.client_probes));
  const std::optional<Digest> toolkit =
      client ? ToolkitDigest(*job.toolchain, shape.toolkit_probes) : std::nullopt;
  if (!client || !toolkit) return std::nullopt;
  return ResultKey(job.key, *client, *toolkit);
}

absl::StatusOr<std::optional<Digest>> CacheSearch::ClientDigest(uint32_t source,
                                                                const Digest& list_id) {
  if (list_id == Nothing()) return Nothing();
  const auto known = client_digests_.find({source, list_id});
  if (known != client_digests_.end()) {
    cache_.local().Touch(Table::kBlobs, list_id);
    return known->second;
  }
  std::optional<v1::ProbeList> list = cache_.GetMessage<v1::ProbeList>(list_id.view());
  if (!list) return std::nullopt;
  std::optional<Digest>& digest = client_digests_[{source, list_id}];
  if (caller_.terms().is_lookup) {
    v1::Unconfirmed& unconfirmed = unconfirmed_.emplace_back();
    unconfirmed.set_source(source);
    unconfirmed.set_list_id(list_id.bytes());
    *unconfirmed.mutable_list() = *std::move(list);
  } else {
    CUBIND_ASSIGN_OR_RETURN(digest, caller_.ManifestDigest(source, *list));
  }
  return digest;
}

std::optional<Digest> CacheSearch::ToolkitDigest(Toolchain& toolchain, const Digest& list_id) {
  if (list_id == Nothing()) return Nothing();
  if (const auto known = toolkit_digests_.find(list_id); known != toolkit_digests_.end())
    return known->second;
  const std::optional<v1::ProbeList> list = cache_.GetMessage<v1::ProbeList>(list_id.view());
  if (!list) return std::nullopt;
  return toolkit_digests_[list_id] = ToolkitManifestDigest(toolchain, *list);
}

std::optional<Answer> CacheSearch::Read(const Job& job, const Digest& key, bool may_change) {
  std::optional<records::Entry> entry = cache_.GetEntry(key);
  if (!entry) return std::nullopt;
  Outcome outcome{
      .succeeded = true, .may_change = may_change, .key = key, .entry = *std::move(entry)};
  for (const records::Output& output : outcome.entry.outputs()) {
    if (job.need == Job::Need::kNone ||
        (job.need == Job::Need::kOne && output.format() != job.format))
      continue;
    std::optional<Blob> blob =
        cache_.GetBlob(Digest::FromBytes(output.digest()).value_or(Digest()));
    if (!blob) return std::nullopt;
    outcome.outputs.push_back(*std::move(blob));
  }
  return Answer{std::make_shared<const Outcome>(std::move(outcome)), v1::ORIGIN_CACHE};
}

}  // namespace cubind
