#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/cuda/layout_stamps.h"
#include "client/wire/settings.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

using Toolkits = google::protobuf::RepeatedPtrField<v1::Toolkit>;

// `choice`, with the pin of `settings` if it has none of its own, and a folder's real path.
v1::ToolchainChoice WithPin(v1::ToolchainChoice choice, const Settings& settings);

// The toolkits on this client's disk, by content. They decide what its own daemon builds with,
// whoever started that. Thread-safe.
class OwnToolkits {
 public:
  // The library or folder that `choice` names; or else those of CUBIND_TOOLCHAIN; or else the first
  // that is found, if any.
  absl::StatusOr<std::shared_ptr<const Toolkits>> For(const v1::ToolchainChoice& choice);

  // Fails if CUBIND_TOOLCHAIN names a folder that has no toolkit.
  static absl::Status CheckVariable();

  // For a daemon that does not see their libraries: copies them to where it will.
  static absl::Status HandOver(const Toolkits& toolkits);

 private:
  struct Found {
    std::vector<LayoutStamps> stamps;
    Toolkits toolkits;
  };

  absl::Mutex mutex_;
  // By what decided where to look.
  std::map<std::string, std::shared_ptr<const Found>> found_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
