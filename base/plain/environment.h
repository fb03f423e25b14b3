#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace cubind {

// The value of a variable, or "" if it is not set.
inline std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// This process's variables, as NAME=VALUE.
inline std::vector<std::string> CurrentEnvironment() {
  std::vector<std::string> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

}  // namespace cubind
