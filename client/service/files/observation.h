#pragma once

#include <string>

#include "base/manifest/manifest.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

inline v1::Observation ObservationOf(const std::string& path, const FileState& state) {
  v1::Observation file;
  file.set_path(path);
  file.set_kind(static_cast<v1::FileKind>(state.kind));
  file.set_identity(state.identity);
  if (state.digest) file.set_digest(state.digest->bytes());
  return file;
}

}  // namespace cubind
