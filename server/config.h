#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/address.h"
#include "base/limits.h"

namespace cubind {

// How a daemon runs. flags.cc describes each member.
struct Config {
  std::vector<Address> listen;
  std::string cache_folder;
  uint64_t cache_size = uint64_t{10} << 30;
  uint32_t workers = 0;
  std::vector<std::string> toolchains;
  std::string salt;
  Limits limits;
  absl::Duration idle_timeout = absl::InfiniteDuration();
  // Started by a client for its own user, rather than by an operator.
  bool on_demand = false;
};

}  // namespace cubind
