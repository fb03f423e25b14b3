#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "cache/leases.h"
#include "cache/store.h"

// What each kind of shared cache provides. cache/layers/shared_tier.cc has the table of kinds.

namespace cubind {

// The context of an error about the URL.
inline constexpr char kSharedCacheFlag[] = "--shared-cache (CUBIND_SHARED_CACHE)";

// A store that other hosts write to as well. Each pointer keeps what it needs alive.
struct SharedStore {
  std::shared_ptr<Store> store;
  std::shared_ptr<Leases> leases;
  std::string name;  // For messages, and so without a password.
};

// A part of a URL without its escapes. A '%' that starts none stands for itself.
std::string PercentDecoded(absl::string_view text);

}  // namespace cubind
