#include "cache/layers/shared_tier.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/os/cache_folder.h"
#include "base/status.h"
#include "cache/bucket/shared_bucket.h"
#include "cache/folder/shared_folder.h"
#include "cache/layers/owning_tier.h"
#include "cache/valkey/shared_valkey.h"

namespace cubind {
namespace {

constexpr int kMaxUploadsAtOnce = 16;

struct SharedKind {
  absl::string_view schemes;  // With spaces between them.
  absl::string_view usage;    // For help and errors.
  // Fails only for a wrong setting, and never quotes the URL, which may hold a password.
  absl::StatusOr<SharedStore> (*open)(absl::string_view url, const v1::Layers&, const Seal&);
};

constexpr SharedKind kSharedKinds[] = {
    {"file", "/ABSOLUTE/PATH or file:///ABSOLUTE/PATH for a folder", OpenFolderUrl},
    {"s3", "s3://BUCKET/PREFIX for a bucket", OpenBucketUrl},
    {"redis rediss valkey valkeys",
     "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] for Valkey or Redis (rediss:// for TLS)",
     OpenValkeyUrl},
};

absl::StatusOr<SharedStore> OpenSharedStore(absl::string_view url, const v1::Layers& setting,
                                            const Seal& seal) {
  if (url.empty()) {
    return OpenSharedFolder(setting.network_folder(), /*is_private=*/true, setting, seal);
  }
  if (const std::optional<std::string> folder = PlainFolderIn(url)) {
    return OpenSharedFolder(*folder, /*is_private=*/false, setting, seal);
  }
  for (const SharedKind& kind : kSharedKinds) {
    for (const absl::string_view scheme : absl::StrSplit(kind.schemes, ' ')) {
      if (scheme == url.substr(0, url.find(':'))) return kind.open(url, setting, seal);
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      kSharedCacheFlag, ": it is neither a path nor a known URL; write ", SharedTier::Usage()));
}

}  // namespace

std::string SharedTier::Usage() {
  return absl::StrJoin(kSharedKinds, ", or ", [](std::string* text, const SharedKind& kind) {
    absl::StrAppend(text, kind.usage);
  });
}

absl::StatusOr<SharedTier> SharedTier::Open(const v1::Layers& setting, const Seal& seal,
                                            std::atomic<uint64_t>& damage_total) {
  const absl::string_view url = absl::StripAsciiWhitespace(setting.shared_cache());
  if (url.empty() && setting.network_folder().empty()) return SharedTier();
  CUBIND_ASSIGN_OR_RETURN(const SharedStore shared, OpenSharedStore(url, setting, seal));
  SharedTier opened{MakeOwningTier(shared.store, seal,
                                   {.origin = v1::ORIGIN_SHARED_CACHE,
                                    .is_remote = true,
                                    .name = shared.name,
                                    .damage_total = &damage_total}),
                    shared.leases, std::make_shared<Errands>(*shared.store, kMaxUploadsAtOnce)};
  opened.itineraries = std::make_shared<Itineraries>(*opened.tier, *opened.uploads);
  return opened;
}

bool SharedTier::Flush() const {
  if (!tier) return true;
  // An itinerary learns of a result as that is uploaded.
  const bool has_uploaded = uploads->Await();
  itineraries->Close();
  return has_uploaded && uploads->Await();
}

}  // namespace cubind
