#include "server/caller/toolkit_files.h"

#include <vector>

#include "base/manifest/held_names.h"
#include "base/manifest/path_condition.h"
#include "base/manifest/virtual_path.h"
#include "base/status.h"

namespace cubind {

absl::StatusOr<FileState> ToolkitFiles::Observe(const v1::Probe& probe) {
  if (const std::optional<PathCondition> held = PathCondition::FromPath(probe.path())) {
    const bool holds =
        caller_.terms().accepts_paths ||
        headers().RealPathOf(std::string(kVirtualPrefix) + held->label) == held->name;
    return holds ? StateOfHeld(probe.path()) : FileState();
  }
  if (headers().are_on_client) return caller_.files().Observe(job_.source, RealProbe(probe));
  return observer_.Observe(headers().RealPathOf(probe.path()).value_or(""), probe.read());
}

absl::StatusOr<Blob> ToolkitFiles::Content(const std::string& path, const Digest& digest) {
  if (headers().are_on_client) return caller_.blobs().Fetch(digest, path);
  if (auto blob = observer_.Content(headers().RealPathOf(path).value_or(""), digest)) return *blob;
  return absl::AbortedError(absl::StrCat(path, " changed during the compile"));
}

absl::StatusOr<Digest> ToolkitFiles::ManifestDigest(const v1::ProbeList& list) {
  // With this, each path below is known, and needs no question of its own.
  if (!list.probes().empty() && headers().are_on_client) {
    v1::ProbeList real;
    for (const v1::Probe& probe : list.probes()) *real.add_probes() = RealProbe(probe);
    CUBIND_RETURN_IF_ERROR(caller_.files().ObserveAll(job_.source, real).status());
  }
  ManifestHasher hasher;
  for (const v1::Probe& probe : list.probes()) {
    CUBIND_ASSIGN_OR_RETURN(const FileState state, Observe(probe));
    hasher.Add(probe.path(), probe.read(), state);
  }
  return hasher.Finish();
}

v1::Probe ToolkitFiles::RealProbe(const v1::Probe& probe) const {
  v1::Probe real = probe;
  real.set_path(headers().RealPathOf(probe.path()).value_or(""));
  return real;
}

}  // namespace cubind
