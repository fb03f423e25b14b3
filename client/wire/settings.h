#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

namespace cubind {

// How a client reaches the service, and what it may tell it.
struct Settings {
  // One field, and the names that users know it by.
  struct Row {
    std::variant<std::string Settings::*, bool Settings::*, std::vector<std::string> Settings::*>
        field;
    const char* variable;
    // Null for a secret, which must not show in a command line.
    const char* flag = nullptr;
    const char* value_name = "";
    const char* help = "";
  };
  static std::span<const Row> Rows();

  static Settings FromEnvironment() { return Settings().WithVariables(); }
  // With each field that is empty or false taken from its variable.
  Settings WithVariables() const;
  // Sets the variables, for the programs that this process starts.
  void Export() const;

  // Empty unless `accept` has a word that means nothing.
  std::string Problem() const;
  // Whether a result may hold another caller's folders.
  bool accepts_paths() const;

  // Rows() describes these. With no `server`, this user's own daemon is started on demand.
  std::string server;
  std::string token;
  std::string server_ca;
  std::string client_cert;
  std::string client_key;
  std::string fallback;
  std::string toolchain;
  bool keep_paths = false;
  std::string accept;
  std::vector<std::string> allow_paths;
};

}  // namespace cubind
