// The check of a fragment's containers: ELF, fatbin, archive, PTX and LTO-IR.

#include <cstdint>

#include "base/link/container.h"
#include "base/plain/bytes.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    cubind::linking::InspectFragment({reinterpret_cast<const char*>(data), size});
  } catch (const cubind::UnreadableData&) {
    // Any other exception ends the run.
    return 0;
  }
  return 0;
}
