#include "cache/valkey/shared_valkey.h"

#include <utility>

#include "base/status.h"
#include "cache/valkey/valkey_lease_board.h"
#include "cache/valkey/valkey_store.h"

namespace cubind {
namespace {

struct ValkeyParts {
  explicit ValkeyParts(ValkeyOptions options) : client(std::move(options)) {}

  ValkeyClient client;
  ValkeyStore store{client};
  ValkeyLeaseBoard board{client};
  Leases leases{board};
};

}  // namespace

absl::StatusOr<SharedStore> OpenValkeyUrl(absl::string_view url, const v1::Layers& setting,
                                          const Seal& /*seal*/) {
  const absl::StatusOr<ValkeyUrl> parsed = ValkeyUrl::Parse(url);
  if (!parsed.ok()) return WithContext(parsed.status(), kSharedCacheFlag);
  ValkeyOptions options{*parsed, setting.shared_cache_password_file(), setting.shared_cache_ca(),
                        setting.shared_cache_cert(), setting.shared_cache_key()};
  CUBIND_RETURN_IF_ERROR(ValkeyConnection::CheckFiles(options));
  const auto parts = std::make_shared<ValkeyParts>(std::move(options));
  return SharedStore{{parts, &parts->store}, {parts, &parts->leases}, parsed->ToString()};
}

}  // namespace cubind
