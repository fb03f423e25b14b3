#include "cache/folder/shared_folder.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/status.h"
#include "base/units.h"
#include "cache/folder/folder_lease_board.h"
#include "cache/folder/folder_store.h"

namespace cubind {
namespace {

constexpr uint64_t kUsualFolderSize = uint64_t{10} << 30;

struct FolderParts {
  FolderParts(const FolderFiles& files, uint64_t size_limit)
      : guard("the shared folder " + files.root(), LogWarning),
        store(files, size_limit, guard),
        board(files, guard, std::bind_front(&FolderStore::Complain, &store)) {}

  MountGuard guard;
  FolderStore store;
  FolderLeaseBoard board;
  Leases leases{board};
};

}  // namespace

absl::StatusOr<SharedStore> OpenFolderUrl(absl::string_view url, const v1::Layers& setting,
                                          const Seal& seal) {
  if (absl::ConsumePrefix(&url, "file://")) {
    absl::ConsumePrefix(&url, "localhost");
    const std::string folder = PercentDecoded(url);
    if (absl::StartsWith(folder, "/") && !absl::StrContains(folder, '\0')) {
      return OpenSharedFolder(folder, /*is_private=*/false, setting, seal);
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      kSharedCacheFlag,
      ": write a folder as /ABSOLUTE/PATH, or as file:///ABSOLUTE/PATH with three slashes"));
}

absl::StatusOr<SharedStore> OpenSharedFolder(const std::string& folder, bool is_private,
                                             const v1::Layers& setting, const Seal& seal) {
  const absl::StatusOr<uint64_t> size = setting.shared_cache_size().empty()
                                            ? kUsualFolderSize
                                            : ParseByteSize(setting.shared_cache_size());
  if (!size.ok()) {
    return WithContext(size.status(), "--shared-cache-size (CUBIND_SHARED_CACHE_SIZE)");
  }
  const FolderFiles files(folder, {.is_private = is_private, .is_signed = seal.finds_forgery()});
  const auto parts = std::make_shared<FolderParts>(files, *size);
  return SharedStore{{parts, &parts->store}, {parts, &parts->leases}, folder};
}

}  // namespace cubind
