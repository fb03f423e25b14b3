#include "server/worker/warm_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>

#include "base/os/file.h"

namespace cubind::worker {
namespace {

// MADV_POPULATE_READ and MADV_POPULATE_WRITE. A kernel before 5.14 refuses them, which only costs
// the job the faults.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

constexpr size_t kPageSize = 4096;
constexpr size_t kMaxRunSize = size_t{1} << 20;
// A sanitizer's shadow, or NVRTC's reserve for precompiled headers.
constexpr size_t kMaxMappingSize = size_t{512} << 20;
constexpr uint64_t kIsPresent = uint64_t{1} << 63;

}  // namespace

WarmPages WarmPages::OfThisProcess() {
  WarmPages pages;
  const UniqueFd page_map(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  std::istringstream mappings(ReadFile("/proc/self/maps").value_or(""));
  uintptr_t start = 0;
  uintptr_t end = 0;
  char dash = 0;
  std::string rights;
  for (std::string rest;
       std::getline(mappings >> std::hex >> start >> dash >> end >> rights, rest);) {
    if (rights[0] != 'r' || end - start > kMaxMappingSize) continue;
    std::vector<uint64_t> entries((end - start) / kPageSize);
    if (pread(page_map.get(), entries.data(), entries.size() * sizeof entries[0],
              static_cast<off_t>(start / kPageSize * sizeof entries[0])) < 0) {
      continue;
    }
    Run* run = nullptr;
    for (size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kIsPresent) == 0) {
        run = nullptr;
        continue;
      }
      if (run == nullptr || run->size == kMaxRunSize) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives addresses as text.
        auto* page = reinterpret_cast<char*>(start + i * kPageSize);
        run = &pages.runs_.emplace_back(Run{page, 0, rights[1] == 'w'});
      }
      run->size += kPageSize;
    }
  }
  return pages;
}

void WarmPages::FaultIn(const std::function<bool()>& is_idle) const {
  for (const Run& run : runs_) {
    if (!is_idle()) return;
    madvise(run.start, run.size, run.is_writable ? kPopulateWrite : kPopulateRead);
  }
}

}  // namespace cubind::worker
