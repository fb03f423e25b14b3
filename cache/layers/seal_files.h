#pragma once

#include <array>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "base/os/mount_guard.h"
#include "cache/seal.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind {

// The files of one setting that say whose packs and shared entries are taken: the secret, the
// signing key and the trusted keys. Each may be on a mount that hangs. Thread-safe.
class SealFiles {
 public:
  struct Seals {
    Seal of_others;
    // Without the keys, for the folder that stands in for the user's own cache.
    Seal of_own_folder;
  };
  using Stamps = std::array<std::optional<FileStamp>, 3>;

  explicit SealFiles(const v1::Layers& setting);

  bool names_keys() const { return !signing_key_.path.empty() || !trusted_keys_.path.empty(); }
  // Fails if a mount hangs.
  absl::StatusOr<Stamps> Look();
  absl::StatusOr<Seals> Read();

 private:
  struct File {
    // `read` is given the flag and the path. Its result is empty if no file is named.
    template <typename Value, typename Reader>
    absl::StatusOr<Value> ReadAs(Reader read);

    const char* const flag;
    const std::string path;
    MountGuard guard{std::string("the mount of ") + flag};
  };

  File secret_;
  File signing_key_;
  File trusted_keys_;
};

}  // namespace cubind
