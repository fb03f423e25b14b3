#include "base/version.h"

#include "absl/strings/str_cat.h"

namespace cubind {

const char* Version() { return CUBIND_VERSION; }

std::string CudaVersionText(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

}  // namespace cubind
