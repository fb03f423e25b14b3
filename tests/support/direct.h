#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/daemon.h"

namespace cubind::test {

// The oracle: NVRTC and nvJitLink, called in this process on the real disk.

struct DirectSource {
  std::string name;
  std::string text;
  // The target among them, as -arch=sm_90.
  Words options;
  Words name_expressions;
  // Names and texts.
  std::vector<std::pair<std::string, std::string>> headers;
};

struct DirectResult {
  bool succeeded = false;
  std::string log;
  std::string cubin;
  std::string ptx;
  std::string ltoir;
  std::map<std::string, std::string> lowered_names;
};

DirectResult CompileDirectly(const DirectSource& source, const std::string& toolkit = Toolkit());

// Each input is LTO-IR, PTX, a cubin, a fatbin, an object or a library.
DirectResult LinkDirectly(const Words& inputs, Words options,
                          const std::string& toolkit = Toolkit());

// -I options for the toolkit's own headers.
Words ToolkitIncludes(const std::string& toolkit = Toolkit());

}  // namespace cubind::test
