#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/manifest/file_observer.h"
#include "server/caller/caller.h"
#include "server/tool/job.h"

namespace cubind {

// The headers of a job's toolchain, by their virtual paths. They are on the server's disk, unless
// the toolkit is that of a client in another container. Either way they give one manifest.
class ToolkitFiles {
 public:
  ToolkitFiles(const Job& job, Caller& caller)
      : job_(job), caller_(caller), observer_(caller.own_digests()) {}

  // For a job's thread.
  absl::StatusOr<FileState> Observe(const v1::Probe& probe);
  absl::StatusOr<Blob> Content(const std::string& path, const Digest& digest);

  // For the request's own thread: the digest of what is at these paths now.
  absl::StatusOr<Digest> ManifestDigest(const v1::ProbeList& list);

 private:
  const ToolkitHeaders& headers() const { return job_.toolchain->headers; }
  // Its path is empty, which names no file, if it leads out of the toolkit.
  v1::Probe RealProbe(const v1::Probe& probe) const;

  const Job& job_;
  Caller& caller_;
  FileObserver observer_;
};

}  // namespace cubind
