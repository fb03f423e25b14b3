// The check of a fragment's containers: ELF, fatbin, archive, PTX and LTO-IR.

#include <cstdlib>

#include "server/worker/container.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto images = cubind::worker::InspectFragment({reinterpret_cast<const char*>(data), size});
  if (!images.ok() && !absl::IsInvalidArgument(images.status())) std::abort();
  return 0;
}
