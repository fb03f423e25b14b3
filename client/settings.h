#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace cubind {

// How a client reaches the service, and what it may tell it.
struct Settings {
  // Reads CUBIND_SERVER and the other variables that every client obeys.
  static Settings FromEnvironment();
  // Sets those variables, for the programs that this process starts.
  void Export() const;

  // Fails if `accept` has a word that means nothing.
  absl::Status Check() const;
  // Whether a result may hold another caller's folders.
  bool accepts_paths() const;

  // Empty for this user's own daemon, which is started on demand. May list replicas, with commas.
  std::string server;
  std::string token;
  std::string server_ca;
  std::string client_cert;
  std::string client_key;
  // "local" to use the user's own daemon when `server` cannot be reached, or lacks the toolchain.
  std::string fallback;
  // Pins a toolchain by version, id or folder.
  std::string toolchain;
  bool keep_paths = false;
  // The differences from the tool's own result that the user has allowed, with commas.
  std::string accept;
  // Files and folders that may be given to a server other than the user's own daemon.
  std::vector<std::string> allow_paths;
};

}  // namespace cubind
