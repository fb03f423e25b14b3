#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "base/blob.h"
#include "records.pb.h"
#include "server/toolchain.h"

namespace cubind {

// One compile or link, for one target.
struct Job {
  records::Task task;
  Digest key;
  std::shared_ptr<Toolchain> toolchain;
  // Whose files it sees: the position of its fragment, or 0.
  uint32_t source = 0;
  // The output that the request is after.
  v1::Format format = v1::FORMAT_UNSPECIFIED;
  // Which outputs a hit has to read from the cache.
  enum class Need { kNone, kOne, kAll } need = Need::kOne;
};

// How a job ended, or what the cache had for it.
struct Outcome {
  const Blob* FindOutput(absl::string_view digest) const {
    for (const Blob& output : outputs) {
      if (output.digest().view() == digest) return &output;
    }
    return nullptr;
  }

  // A fault or a refusal. CANCELLED means that the job lost its client, and another may try.
  absl::Status status;
  bool succeeded = false;
  bool may_change = false;
  Digest key;
  records::Entry entry;
  std::vector<Blob> outputs;
  // What the job saw of its client's files. A waiter must see the same to share the outcome.
  records::Manifest client_files;
  // Set when a worker made a result that may be stored.
  std::optional<records::Recipe> recipe;
  // The job did not run, because another replica had got there first.
  bool is_deferred = false;
};

}  // namespace cubind
