#pragma once

#include "absl/strings/string_view.h"
#include "base/digest.h"
#include "base/manifest.h"
#include "records.pb.h"

namespace cubind {

// All of a task that is known before it runs.
Digest TaskKey(const records::Task& task, absl::string_view salt);

// A task together with the files that it found. An entry is stored under this.
Digest ResultKey(const Digest& task_key, const Digest& client_files, const Digest& toolkit_files);

Digest ManifestDigest(const records::Manifest& manifest);

// The paths of a manifest, without what was found there.
v1::ProbeList ProbesOf(const records::Manifest& manifest);

// What people call a task: its source's file name, or its fragments' names.
std::string NameOf(const records::Task& task);

// Where the recent recipes of that name are listed.
Digest HistoryKey(const records::Task& task);

// Reads a records::File or a v1::Observation.
template <typename Message>
FileState StateOf(const Message& file) {
  return {static_cast<FileKind>(file.kind()), file.identity(), Digest::FromBytes(file.digest())};
}

}  // namespace cubind
