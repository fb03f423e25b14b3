#include "server/caller/manifest_recorder.h"

#include <algorithm>

namespace cubind {

uint64_t ManifestRecorder::Add(const v1::Probe& probe, const FileState& state) {
  records::File*& file = by_path_[probe.path()];
  if (file == nullptr) {
    file = manifest_.add_files();
    file->set_path(probe.path());
    file->set_identity(state.identity);
  }
  // Two real paths can have one virtual name, so a stat may follow the read.
  if (file->read() && !probe.read()) return file->identity();
  file->set_kind(static_cast<v1::FileKind>(state.kind));
  file->set_read(probe.read() && state.kind != FileKind::kMissing &&
                 state.kind != FileKind::kDirectory);
  if (file->read() && state.digest) file->set_digest(state.digest->bytes());
  return file->identity();
}

records::Manifest ManifestRecorder::Take() {
  auto& files = *manifest_.mutable_files();
  std::sort(files.pointer_begin(), files.pointer_end(),
            [](const records::File* a, const records::File* b) { return a->path() < b->path(); });
  by_path_.clear();
  return std::move(manifest_);
}

}  // namespace cubind
