#include "cache/layers/shared_tier.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/os/cache_folder.h"
#include "base/status.h"
#include "base/units.h"
#include "cache/folder/folder_lease_board.h"
#include "cache/folder/folder_store.h"
#include "cache/layers/owning_tier.h"
#include "cache/valkey/valkey_lease_board.h"
#include "cache/valkey/valkey_store.h"

namespace cubind {
namespace {

constexpr char kFlag[] = "--shared-cache (CUBIND_SHARED_CACHE)";
constexpr uint64_t kUsualFolderSize = uint64_t{10} << 30;

struct ValkeyParts {
  explicit ValkeyParts(ValkeyOptions options) : client(std::move(options)) {}

  ValkeyClient client;
  ValkeyStore store{client};
  ValkeyLeaseBoard board{client};
  Leases leases{board};
};

struct FolderParts {
  FolderParts(const FolderFiles& files, uint64_t size_limit)
      : guard("the shared folder " + files.root(), LogWarning),
        store(files, size_limit, guard),
        board(files, guard) {}

  MountGuard guard;
  FolderStore store;
  FolderLeaseBoard board;
  Leases leases{board};
};

absl::StatusOr<std::string> FolderIn(absl::string_view url) {
  if (absl::ConsumePrefix(&url, "file://")) {
    absl::ConsumePrefix(&url, "localhost");
    const std::string folder = PercentDecoded(url);
    if (absl::StartsWith(folder, "/") && !absl::StrContains(folder, '\0')) return folder;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      kFlag, ": write a folder as /ABSOLUTE/PATH, or as file:///ABSOLUTE/PATH with three slashes"));
}

}  // namespace

absl::StatusOr<SharedTier> SharedTier::Open(const v1::Layers& setting, const Seal& seal,
                                            std::atomic<uint64_t>& damage_total) {
  const auto assemble = [&](const auto& parts, std::string name) {
    return SharedTier{MakeOwningTier({parts, &parts->store}, seal,
                                     {.origin = v1::ORIGIN_SHARED_CACHE,
                                      .is_remote = true,
                                      .name = std::move(name),
                                      .damage_total = &damage_total}),
                      {parts, &parts->leases}};
  };
  const absl::string_view url = absl::StripAsciiWhitespace(setting.shared_cache());
  std::string folder = setting.network_folder();
  if (url.empty() && folder.empty()) return SharedTier();

  if (const std::optional<std::string> path = PlainFolderIn(url)) {
    folder = *path;
  } else if (absl::StartsWith(url, "file:") || absl::StartsWith(url, "~")) {
    CUBIND_ASSIGN_OR_RETURN(folder, FolderIn(url));
  } else if (!url.empty()) {
    absl::StatusOr<ValkeyUrl> parsed = ValkeyUrl::Parse(url);
    if (!parsed.ok()) return WithContext(parsed.status(), kFlag);
    std::string name = parsed->ToString();
    ValkeyOptions options{*std::move(parsed), setting.shared_cache_password_file(),
                          setting.shared_cache_ca(), setting.shared_cache_cert(),
                          setting.shared_cache_key()};
    CUBIND_RETURN_IF_ERROR(ValkeyConnection::CheckFiles(options));
    return assemble(std::make_shared<ValkeyParts>(std::move(options)), std::move(name));
  }
  const absl::StatusOr<uint64_t> size = setting.shared_cache_size().empty()
                                            ? kUsualFolderSize
                                            : ParseByteSize(setting.shared_cache_size());
  if (!size.ok()) {
    return WithContext(size.status(), "--shared-cache-size (CUBIND_SHARED_CACHE_SIZE)");
  }
  const FolderFiles files(folder, {.is_private = url.empty(), .is_signed = seal.has_secret()});
  return assemble(std::make_shared<FolderParts>(files, *size), folder);
}

}  // namespace cubind
