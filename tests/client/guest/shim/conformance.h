#pragma once

#include <string>
#include <vector>

#include "tests/client/guest/shim/compiler_api.h"

// Calls NVRTC and nvJitLink, rightly and wrongly, and prints all that can be observed. It knows
// nothing of cubind: the tests compare what it prints with and without the shim.
namespace conformance {

using Options = std::vector<const char*>;

// Compiles `source`, and describes the status, every output and the log.
std::string DescribeCompile(const CompilerApi& api, const std::string& source,
                            const Options& options, const char* name = "kernel.cu");

// Both write files into the working directory.
void ExerciseNvrtc(const CompilerApi& api);
void FindHeadersByFailing(const CompilerApi& api);
void ExerciseNvJitLink(const CompilerApi& api);

}  // namespace conformance
