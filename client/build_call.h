#pragma once

#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/build_spec.h"
#include "client/files/client_disk.h"
#include "client/files/list_memory.h"
#include "client/files/source_files.h"
#include "client/own_toolkits.h"
#include "client/settings.h"
#include "client/transport.h"

namespace cubind {

// One attempt at a build, on one server: look up, confirm the files, and build if that missed.
class BuildCall : private Responder {
 public:
  BuildCall(const BuildSpec& spec, const Settings& settings, bool is_trusted, FileMemory& files,
            ListMemory& lists, MappedSource::Naming naming = MappedSource::Naming::kVirtual);

  // Fails with ABORTED if a file changed under it, so that another attempt may succeed.
  absl::StatusOr<std::vector<v1::Result>> Run(Transport& transport, const Toolkits& toolkits,
                                              const std::string& run);

 private:
  v1::Source AddSource(uint32_t position, const SourceSpec& source, MappedSource::Naming naming);
  // Returns nothing for a miss.
  absl::StatusOr<std::optional<v1::BuildResponse>> Find(Transport& transport,
                                                        const Toolkits& toolkits,
                                                        const std::string& run);
  absl::StatusOr<v1::BuildResponse> Build(Transport& transport);
  absl::StatusOr<std::vector<v1::Result>> Finish(v1::BuildResponse response, Transport& transport,
                                                 const Toolkits& toolkits, const std::string& run);
  absl::StatusOr<v1::LookupResponse> LookupAndConfirm(Transport& transport);
  std::optional<Digest> FamilyName();
  absl::StatusOr<v1::LookupResponse> Lookup(Transport& transport);
  absl::Status CheckPaths() const;
  absl::Status Explain(const absl::Status& failure) const;
  bool NeedsRealPaths(const v1::BuildResponse& response) const;
  void Confirm(const ListMemory::List& list);
  absl::Status CheckAndTranslate(v1::Result& result) const;
  bool HasOnlyFixedHeaders() const;
  std::string InUserTerms(uint32_t source, absl::string_view text) const;

  absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& question) override;
  absl::StatusOr<Blob> Fetch(absl::string_view digest) override { return disk_.Fetch(digest); }

  const BuildSpec& spec_;
  const Settings& settings_;
  const bool is_trusted_;
  FileMemory& files_;
  ListMemory& lists_;
  ClientDisk disk_;
  // By the position of the fragment.
  std::map<uint32_t, SourceFiles> sources_;
  v1::BuildRequest request_;
};

}  // namespace cubind
