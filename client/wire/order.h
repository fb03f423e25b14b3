#pragma once

#include <string>
#include <vector>

#include "client/wire/work.h"
#include "cubind/binary.h"

namespace cubind {

// How a Work is to be built.
struct Order {
  std::vector<std::string> targets;
  // Whether an -arch option takes the place of the one target.
  bool options_may_aim = false;
  Format format = Format::kDefault;
  // Unless it is 0, only a toolchain whose output this driver can load will do.
  int driver_version = 0;
  // What relative paths start from.
  std::string working_directory;
};

// What came of it for one target. Binary describes the fields.
struct Built {
  std::string target;
  bool succeeded = false;
  Format format = Format::kCubin;
  std::string data;
  std::string log;
  std::string key;
  Origin origin = Origin::kCompiled;
  std::vector<SymbolName> lowered_names;
  // Whether the same order can give another result later.
  bool may_change = false;
  // How long it took to build, now or when it was stored.
  double seconds = 0;
  // See kLargestCodeInReply.
  bool data_follows = false;
};

}  // namespace cubind
