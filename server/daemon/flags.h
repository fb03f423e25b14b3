#pragma once

#include <variant>

#include "server/config.h"

namespace cubind {

// Reads the flags of `cubind serve` and their variables. Returns an exit code instead if it
// printed the help or an error.
std::variant<Config, int> ParseFlags(int argc, char** argv);

}  // namespace cubind
