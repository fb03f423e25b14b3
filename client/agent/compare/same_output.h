#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/wire/tool_messages.h"

namespace cubind::agent {

// A tool's code, as --verify compares it.
struct ComparedCode {
  // An object or a fatbin has its device code compressed, so that is known by what was put in.
  static std::string DigestOfDeviceCode(const ToolReport& report);

  absl::string_view code;
  std::string device_code;
};

// Whether the two have the same instructions and data. It overlooks what SameCode does, and the
// names that nvcc makes from a process id or a hash of the source's path.
bool SameOutput(const ComparedCode& first, const ComparedCode& second);

}  // namespace cubind::agent
