#include "server/caller/caller_files.h"

#include "base/status.h"

namespace cubind {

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

}  // namespace cubind
