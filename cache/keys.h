#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "base/digest.h"
#include "base/manifest/manifest.h"
#include "records.pb.h"

namespace cubind {

// Changes whenever equal keys could stand for different results. Version 1 let a worker's earlier
// jobs reach its code, so its results are never served.
inline constexpr uint32_t kKeyVersion = 2;
// The same for deposits. Clients made those of version 1 from a model of the tool, which missed
// some of its inputs.
inline constexpr uint32_t kDepositKeyVersion = 2;
// Of a compile to LTO-IR that has virtual folders. Before this version the compiler saw those
// names, and LTO-IR cannot be searched for them.
inline constexpr uint32_t kOpaqueKeyVersion = 3;

// Hashes what the keys of all tools have. The task's tool adds the rest.
Hasher StartTaskKey(const records::Task& task, absl::string_view salt);

// A task together with the files that it found. An entry is stored under this.
Digest ResultKey(const Digest& task_key, const Digest& client_files, const Digest& toolkit_files);

Digest ManifestDigest(const records::Manifest& manifest);

// The paths of a manifest, without what was found there.
v1::ProbeList ProbesOf(const records::Manifest& manifest);

// Reads a records::File or a v1::Observation.
template <typename Message>
FileState StateOf(const Message& file) {
  return {static_cast<FileKind>(file.kind()), file.identity(), Digest::FromBytes(file.digest())};
}

}  // namespace cubind
