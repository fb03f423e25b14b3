#pragma once

#include <sys/types.h>

#include <atomic>

namespace cubind::worker {

// What getpid answers while it is not 0. Before 12.9, NVRTC takes no seed, and puts the process id
// into internal names instead.
inline std::atomic<pid_t> job_process_id = 0;

}  // namespace cubind::worker
