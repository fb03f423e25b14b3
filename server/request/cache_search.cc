#include "server/request/cache_search.h"

#include "base/status.h"
#include "cache/keys.h"
#include "server/caller/toolkit_files.h"
#include "server/tool/earlier_results.h"

namespace cubind {
namespace {

// The digest of an empty list of probes, and of an empty manifest too.
const Digest& Nothing() {
  static const Digest digest = Digest::Of("");
  return digest;
}

}  // namespace

CacheSearch::CacheSearch(Tiers& tiers, Caller& caller, const v1::BuildRequest& request)
    : tiers_(tiers), caller_(caller) {
  for (const v1::Confirmation& confirmation : request.confirmations()) {
    const std::optional<Digest> list_id = Digest::FromBytes(confirmation.list_id());
    const std::optional<Digest> manifest = Digest::FromBytes(confirmation.manifest_digest());
    if (list_id && manifest) client_digests_[{confirmation.source(), *list_id}] = manifest;
  }
}

absl::StatusOr<std::optional<Answer>> CacheSearch::Find(
    const Job& job, const std::function<void()>& before_remote) {
  CUBIND_ASSIGN_OR_RETURN(std::optional<Answer> answer, FindInAll(job, before_remote));
  if (answer || !job.earlier_key) return answer;
  return FindEarlier(job);
}

// Such a result is LTO-IR, which only its source can clear. A tier may lack that, and then a
// look-up cannot tell.
absl::StatusOr<std::optional<Answer>> CacheSearch::FindEarlier(const Job& job) {
  Job earlier = job;
  earlier.key = job.earlier_key.value_or(job.key);
  earlier.task.set_key_version(kKeyVersion);
  CUBIND_ASSIGN_OR_RETURN(std::optional<Answer> answer, FindInAll(earlier, [] {}));
  const Verdict* built = answer ? answer->outcome->built() : nullptr;
  if (built == nullptr) return std::nullopt;
  const Digest text = Digest::FromBytes(job.task.compile().text()).value_or(Digest());
  if (!tiers_.local().HasBlob(text)) {
    if (caller_.terms().is_lookup) return std::nullopt;
    CUBIND_RETURN_IF_ERROR(caller_.blobs().UploadMissing());
  }
  CUBIND_ASSIGN_OR_RETURN(const Blob source, caller_.blobs().Fetch(text, "the source"));
  const auto read = [&](absl::string_view digest) {
    return digest == text.view() ? std::optional(source) : std::nullopt;
  };
  if (MayHoldFalseNames(earlier.task, earlier.key, built->entry, read)) return std::nullopt;
  return answer;
}

absl::StatusOr<std::optional<Answer>> CacheSearch::FindInAll(
    const Job& job, const std::function<void()>& before_remote) {
  CUBIND_ASSIGN_OR_RETURN(std::optional<Answer> own, FindIn(tiers_.local(), job));
  if (own) return own;
  for (const std::shared_ptr<Tier>& tier : caller_.layers().lower()) {
    if (tier->traits().is_remote) return FindInShared(*tier, job, before_remote);
    CUBIND_ASSIGN_OR_RETURN(std::optional<Answer> answer, FindIn(*tier, job));
    if (answer) return answer;
  }
  return std::nullopt;
}

// A look-up that has lists to confirm may yet be a hit nearer by, which must not wait for this.
absl::StatusOr<std::optional<Answer>> CacheSearch::FindInShared(
    Tier& shared, const Job& job, const std::function<void()>& before_remote) {
  if (!unconfirmed_.empty()) return std::nullopt;
  const std::shared_ptr<Itinerary> itinerary =
      caller_.layers().ItineraryOf(caller_.terms().program, job.task.target());
  if (itinerary) {
    CUBIND_ASSIGN_OR_RETURN(std::optional<Answer> answer,
                            FindIn(itinerary->Prefetched(tiers_.local_store()), job));
    if (answer || !unconfirmed_.empty()) return answer;
  }
  before_remote();
  return FindIn(itinerary ? itinerary->direct() : shared, job);
}

absl::StatusOr<std::optional<Answer>> CacheSearch::FindIn(Tier& tier, const Job& job) {
  if (auto answer = Read(tier, job, ResultKey(job.key, Nothing(), Nothing()), false)) return answer;
  for (const Shape& shape : tier.GetShapes(job.key)) {
    CUBIND_ASSIGN_OR_RETURN(const auto client, ClientDigest(tier, job, shape.client_probes));
    if (!client) continue;
    CUBIND_ASSIGN_OR_RETURN(const auto toolkit, ToolkitDigest(tier, job, shape.toolkit_probes));
    if (!toolkit) continue;
    const Digest key = ResultKey(job.key, *client, *toolkit);
    if (auto answer = Read(tier, job, key, shape.client_probes != Nothing())) return answer;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Digest>> CacheSearch::ClientDigest(Tier& tier, const Job& job,
                                                                const Digest& id) {
  if (id == Nothing()) return Nothing();
  if (const auto known = client_digests_.find({job.source, id}); known != client_digests_.end()) {
    tier.store().Touch(Table::kBlobs, id);
    return known->second;
  }
  std::optional<v1::ProbeList> list = ListOf(tier, id);
  if (!list) return std::nullopt;
  std::optional<Digest>& digest = client_digests_[{job.source, id}];
  if (caller_.terms().is_lookup) {
    v1::Unconfirmed& unconfirmed = unconfirmed_.emplace_back();
    unconfirmed.set_source(job.source);
    unconfirmed.set_list_id(id.bytes());
    *unconfirmed.mutable_list() = *std::move(list);
  } else {
    CUBIND_ASSIGN_OR_RETURN(digest, caller_.files().ManifestDigest(job.source, *list));
  }
  return digest;
}

absl::StatusOr<std::optional<Digest>> CacheSearch::ToolkitDigest(Tier& tier, const Job& job,
                                                                 const Digest& id) {
  if (id == Nothing()) return Nothing();
  if (!job.toolchain || (job.toolchain->headers.are_on_client && caller_.terms().is_lookup)) {
    return std::nullopt;
  }
  if (const auto known = toolkit_digests_.find(id); known != toolkit_digests_.end()) {
    return known->second;
  }
  const std::optional<v1::ProbeList> list = ListOf(tier, id);
  if (!list) return std::nullopt;
  CUBIND_ASSIGN_OR_RETURN(const Digest digest, ToolkitFiles(job, caller_).ManifestDigest(*list));
  return toolkit_digests_[id] = digest;
}

// Many entries have the same list, so a remote tier's is often here already.
std::optional<v1::ProbeList> CacheSearch::ListOf(Tier& tier, const Digest& id) {
  const bool is_here = tier.traits().is_remote && tiers_.local().HasBlob(id);
  return (is_here ? tiers_.local() : tier).GetMessage<v1::ProbeList>(id.view());
}

std::optional<Answer> CacheSearch::Read(Tier& tier, const Job& job, const Digest& key,
                                        bool may_change) {
  std::optional<records::Entry> entry = tier.GetEntry(key);
  if (!entry || (entry->is_error() && !job.keeps_errors)) return std::nullopt;
  if (tiers_.IsRejected(key, *entry)) return std::nullopt;
  const auto read = [&](absl::string_view digest) { return tier.GetBlob(digest); };
  if (MayHoldFalseNames(job.task, job.key, *entry, read)) return std::nullopt;
  const bool copies = tier.traits().is_remote;
  Outcome::Built built{{.key = key, .entry = *std::move(entry), .may_change = may_change}};
  for (const records::Output& output : built.entry.outputs()) {
    const bool is_needed = job.need == Job::Need::kAll ||
                           (job.need == Job::Need::kOne && output.format() == job.format);
    if (!is_needed && !copies) continue;
    caller_.AwaitRoomFor(output.size());
    std::optional<Blob> blob = tier.GetBlob(output.digest());
    if (!blob) return std::nullopt;
    built.outputs.push_back(*std::move(blob));
  }

  if (copies) {
    std::optional<records::Recipe> recipe = tier.GetMessage<records::Recipe>(built.entry.recipe());
    if (!recipe) return std::nullopt;
    // Equal in all that the key covers. The rest, such as the library's path, is this machine's.
    *recipe->mutable_task() = job.task;
    tiers_.Copy(job, *recipe, built);
  } else if (&tier == &tiers_.local()) {
    tiers_.KeepInputs(job, built.entry);
  }
  Outcome outcome = built.entry.is_error() ? Outcome{Outcome::CodeError{std::move(built)}}
                                           : Outcome{std::move(built)};
  return Answer{std::make_shared<const Outcome>(std::move(outcome)), tier.traits().origin};
}

}  // namespace cubind
