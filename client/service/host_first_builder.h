#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "absl/base/call_once.h"
#include "client/service/connection.h"

namespace cubind {

// Builds for the command and the C++ library. Where a server is named, the user's own daemon is
// asked for a hit first. Thread-safe.
class HostFirstBuilder {
 public:
  explicit HostFirstBuilder(const Settings& settings)
      : host_settings_(OnHost(settings)), connection_(settings) {}

  // As Connection::Build.
  absl::StatusOr<std::vector<v1::Result>> Build(const BuildSpec& spec);

  // The one that builds the misses.
  Connection& connection() { return connection_; }

 private:
  // Empty for a miss. What keeps the host from answering is no concern of a server's client.
  std::vector<v1::Result> FindOnHost(const BuildSpec& spec);

  const Settings host_settings_;
  Connection connection_;
  absl::once_flag first_look_;
  std::optional<Connection> host_;
  std::atomic<int64_t> host_rests_until_ns_ = 0;
};

}  // namespace cubind
