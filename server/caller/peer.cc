#include "server/caller/peer.h"

#include "absl/strings/str_cat.h"

namespace cubind {

absl::StatusOr<v1::Observations> Peer::AskFiles(const v1::FileQuestion& question) {
  v1::Observations answer;
  answer.set_source(question.source());
  for (const v1::Probe& probe : question.list().probes())
    answer.add_files()->set_path(probe.path());
  return answer;
}

absl::StatusOr<std::vector<Blob>> Peer::AskBlobs(absl::Span<const WantedBlob> wanted,
                                                 const Admission& /*admit*/) {
  return absl::NotFoundError(
      absl::StrCat("the server does not have the bytes of ", wanted.front().name));
}

}  // namespace cubind
