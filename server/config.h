#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/limits.h"
#include "base/net/address.h"

namespace cubind {

// How a daemon runs. flags.cc describes each member.
struct Config {
  struct Security {
    std::string tls_cert;
    std::string tls_key;
    std::string tls_client_ca;
    std::string token_file;
    std::string admin_token_file;
    std::string deposit_token_file;
    std::string socket_group;
    bool insecure = false;
  };
  struct SharedCache {
    std::string url;
    std::string size;
    // As in v1::Layers.
    std::string network_folder;
    std::string secret_file;
    std::string password_file;
    std::string ca;
    std::string cert;
    std::string key;
  };

  std::vector<Address> listen;
  std::optional<Address> http;
  Security security;
  SharedCache shared_cache;
  std::string cache_folder;
  bool is_cache_folder_unshared = false;
  std::vector<std::string> packs;
  // As in v1::Layers.
  std::string read_only_folder;
  std::string signing_key;
  std::string trusted_keys;
  uint64_t cache_size = uint64_t{10} << 30;
  std::optional<uint64_t> pch_memory;
  uint32_t workers = 0;
  bool no_compile_ahead = false;
  std::vector<std::string> toolchains;
  std::string salt;
  Limits limits;
  absl::Duration idle_timeout = absl::InfiniteDuration();
  // Started by a client for its own user, rather than by an operator.
  bool on_demand = false;
};

}  // namespace cubind
