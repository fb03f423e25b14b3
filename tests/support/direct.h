#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tests/support/compiler_calls.h"
#include "tests/support/daemon.h"

namespace cubind::test {

// The oracle: NVRTC and nvJitLink, on the real disk, in a fresh process for each call.

struct DirectSource {
  std::string name;
  std::string text;
  // The target among them, as -arch=sm_90.
  Words options;
  Words name_expressions;
  // Names and texts.
  std::vector<std::pair<std::string, std::string>> headers;
  // The working directory, if not this process's, and variables beside its own.
  std::string folder;
  Variables environment;
};

DirectResult CompileDirectly(const DirectSource& source, const std::string& toolkit = Toolkit());

// A baseline for benchmarks, and no oracle: an earlier call's options can change its code.
DirectResult CompileInThisProcess(const DirectSource& source);

// Each input is LTO-IR, PTX, a cubin, a fatbin, an object or a library.
DirectResult LinkDirectly(const Words& inputs, Words options,
                          const std::string& toolkit = Toolkit());

// -I options for the toolkit's own headers.
Words ToolkitIncludes(const std::string& toolkit = Toolkit());

}  // namespace cubind::test
