#include "client/guest/shim/other_compilers.h"

#include <link.h>

#include <cstdlib>
#include <cstring>

#include "client/guest/shim/this_run.h"
#include "client/wire/agent_line.h"

namespace cubind::shim {
namespace {

struct OtherCompiler {
  const char* part_of_path;
  const char* name;
};

constexpr OtherCompiler kOtherCompilers[] = {{"/libnvvm.so", "libnvvm"},
                                             {"/_cutlass_ir", "CuTe DSL"}};

int IsLibrary(dl_phdr_info* library, size_t /*size*/, void* part_of_path) {
  return std::strstr(library->dlpi_name, static_cast<char*>(part_of_path)) != nullptr ? 1 : 0;
}

}  // namespace

void ReportOtherCompilers() {
  // The steps of a tool that was passed through are counted with it.
  if (!ThisRun::Get().agent || std::getenv(kRealToolVariable) != nullptr) return;
  for (const auto& [part_of_path, name] : kOtherCompilers) {
    if (dl_iterate_phdr(IsLibrary, const_cast<char*>(part_of_path)) != 0) {
      AgentLine::Tell(*ThisRun::Get().agent, {Tally::Kind::kLoaded, name});
    }
  }
}

}  // namespace cubind::shim
