#include "server/caller/caller_files.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/manifest/held_names.h"
#include "base/status.h"

namespace cubind {

absl::Status CallerFiles::AcceptOffer(const v1::Observations& offer) {
  Offer known{offer.real_names()};
  Hasher hasher;
  for (const v1::RealName& real : offer.real_names()) {
    if (absl::StrContains(real.name(), '\0') || absl::StrContains(real.label(), '=')) {
      return absl::InvalidArgumentError("a path contains a NUL byte, or its label an '='");
    }
    if (real.label() == kUnitLabel) hasher.Field("unit", real.held());
  }
  for (const v1::Observation& file : offer.files()) {
    if (file.digest().empty()) continue;
    hasher.Field("path", file.path()).Field("content", file.digest());
    known.contents.insert(file.digest());
  }
  known.digest = hasher.Finish();
  CUBIND_RETURN_IF_ERROR(Accept(offer));
  const absl::MutexLock lock(&mutex_);
  offers_[offer.source()] = std::move(known);
  return absl::OkStatus();
}

absl::Status CallerFiles::Accept(const v1::Observations& observations) {
  for (const v1::Observation& file : observations.files()) {
    if (auto digest = Digest::FromBytes(file.digest())) blobs_.Expect({*digest, file.path()});
  }
  const absl::MutexLock lock(&mutex_);
  return files_[observations.source()].Add(observations);
}

absl::StatusOr<std::vector<FileState>> CallerFiles::ObserveAll(uint32_t source,
                                                               const v1::ProbeList& list) {
  v1::FileQuestion question;
  question.set_source(source);
  for (const v1::Probe& probe : list.probes()) {
    if (!Find(source, probe)) *question.mutable_list()->add_probes() = probe;
  }
  if (question.has_list()) {
    CUBIND_ASSIGN_OR_RETURN(v1::Observations answer, conversation_.peer.AskFiles(question));
    answer.set_source(source);
    CUBIND_RETURN_IF_ERROR(Accept(answer));
  }
  std::vector<FileState> states;
  for (const v1::Probe& probe : list.probes()) {
    const std::optional<FileState> state = Find(source, probe);
    if (!state) {
      return absl::InvalidArgumentError(
          absl::StrCat("the client did not answer about ", probe.path()));
    }
    states.push_back(*state);
  }
  return states;
}

absl::StatusOr<Digest> CallerFiles::ManifestDigest(uint32_t source, const v1::ProbeList& list) {
  CUBIND_ASSIGN_OR_RETURN(const std::vector<FileState> states, ObserveAll(source, list));
  ManifestHasher hasher;
  for (int i = 0; i < list.probes_size(); ++i) {
    hasher.Add(list.probes(i).path(), list.probes(i).read(), states[i]);
  }
  return hasher.Finish();
}

absl::StatusOr<FileState> CallerFiles::Observe(uint32_t source, const v1::Probe& probe) {
  if (std::optional<FileState> state = Find(source, probe)) return *state;
  v1::ProbeList list;
  *list.add_probes() = probe;
  CUBIND_RETURN_IF_ERROR(
      conversation_.Run([this, source, list] { return ObserveAll(source, list).status(); }));
  return Find(source, probe).value_or(FileState());
}

std::optional<FileState> CallerFiles::Find(uint32_t source, const v1::Probe& probe) {
  const absl::MutexLock lock(&mutex_);
  return files_[source].Find(probe.path(), probe.read());
}

void CallerFiles::Learn(uint32_t source, const std::string& path, const FileState& state) {
  const absl::MutexLock lock(&mutex_);
  files_[source].Add(path, state);
}

RealNames CallerFiles::RealNamesOf(uint32_t source) {
  const absl::MutexLock lock(&mutex_);
  return offers_[source].real_names;
}

Digest CallerFiles::OfferDigestOf(uint32_t source) {
  const absl::MutexLock lock(&mutex_);
  return offers_[source].digest;
}

bool CallerFiles::OfferCovers(uint32_t source, const records::Manifest& manifest) {
  const absl::MutexLock lock(&mutex_);
  const std::set<std::string>& contents = offers_[source].contents;
  return std::ranges::all_of(manifest.files(), [&](const records::File& file) {
    return !file.read() || contents.contains(file.digest());
  });
}

}  // namespace cubind
