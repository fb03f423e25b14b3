#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace cubind {

// What a server accepts. Each is a flag of `cubind serve`.
struct Limits {
  uint64_t max_file_size = uint64_t{256} << 20;
  uint64_t max_request_size = uint64_t{1} << 30;
  uint32_t max_files = 20'000;
  uint32_t max_fragments = 4'096;
  uint32_t max_targets = 32;
  uint32_t max_queue = 10'000;
  absl::Duration job_timeout = absl::Seconds(300);
  uint64_t job_memory = uint64_t{4} << 30;
};

// A client reads no larger file, whatever its server allows.
constexpr uint64_t kLargestReadableFile = uint64_t{1} << 30;

// How much a client may offer before the compiler asks for it. It does not count toward
// --max-request-size, since the compiler may never open it.
constexpr uint64_t GuessAllowance(const Limits& limits) { return limits.max_request_size / 8; }

// Fail with OUT_OF_RANGE, naming the flag.
absl::Status CheckFileSize(const Limits& limits, absl::string_view name, uint64_t size);
absl::Status CheckRequestSize(const Limits& limits, uint64_t size);
absl::Status CheckCount(absl::string_view what, size_t count, uint32_t limit,
                        absl::string_view flag);

}  // namespace cubind
