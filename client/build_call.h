#pragma once

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "client/build_spec.h"
#include "client/client_disk.h"
#include "client/list_memory.h"
#include "client/settings.h"
#include "client/source_files.h"
#include "client/transport.h"

namespace cubind {

// One attempt at a build, on one server: look up, confirm the files, and build if that missed.
class BuildCall : private Responder {
 public:
  BuildCall(const BuildSpec& spec, const Settings& settings, bool is_trusted, FileMemory& files,
            ListMemory& lists);

  // Fails with ABORTED if a file changed under it, so that another attempt may succeed.
  absl::StatusOr<std::vector<v1::Result>> Run(Transport& transport);

 private:
  absl::StatusOr<v1::BuildResponse> Ask(Transport& transport);
  void Confirm(const ListMemory::List& list);
  absl::Status CheckAndTranslate(v1::Result& result) const;
  std::string InUserTerms(uint32_t source, absl::string_view text) const;

  absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) override;
  absl::StatusOr<Blob> Fetch(absl::string_view digest) override { return disk_.Fetch(digest); }

  const BuildSpec& spec_;
  ListMemory& lists_;
  ClientDisk disk_;
  // By the position of the fragment.
  std::map<uint32_t, SourceFiles> sources_;
  v1::BuildRequest request_;
};

}  // namespace cubind
