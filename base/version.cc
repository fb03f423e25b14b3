#include "base/version.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace cubind {

const char* Version() { return CUBIND_VERSION; }

std::string CudaVersionText(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

CudaRelease CudaRelease::Parse(const std::string& text) {
  std::array<int, 3> numbers{};
  size_t count = 0;
  for (const absl::string_view part : absl::StrSplit(text, absl::MaxSplits('.', 2))) {
    if (!absl::SimpleAtoi(part, &numbers[count++])) return {};
  }
  return {numbers[0] * 1000 + numbers[1] * 10, numbers[2]};
}

}  // namespace cubind
