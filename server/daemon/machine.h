#pragma once

#include <cstdint>

namespace cubind {

// How many jobs of `job_memory` bytes this machine or container can run at once.
uint32_t DefaultWorkerCount(uint64_t job_memory);

// How much of its memory precompiled headers may take.
uint64_t DefaultPchMemory();

}  // namespace cubind
