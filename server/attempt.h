#pragma once

#include <functional>

#include "server/job.h"
#include "server/job_files.h"

namespace cubind {

// What a compile does about a precompiled header, whose file it gets as a descriptor.
struct PchOrder {
  worker::Compile::Pch mode = worker::Compile::NO_PCH;
  int file = -1;
  // NVRTC's memory is laid out for one parent's workers. An order that uses a file names it, and
  // one that makes a file learns it.
  std::weak_ptr<WorkerParent> parent;
};

// One run of a job on a worker.
struct Attempt {
  // Whether both gave the same code, names and log.
  bool Equals(const Outcome& other) const;

  Outcome outcome;
  records::Recipe recipe;
  bool uses_clock = false;
  // Of the files that the compiler read.
  uint64_t header_bytes = 0;
};

struct AttemptHooks {
  std::function<bool()> is_wanted;
  // Called once a worker has the job.
  std::function<void()> started = [] {};
};

// The seed that the compiler is given, or 0 if the options have their own.
uint32_t RandomSeedOf(const Job& job);

// `inputs` are those of `files`, or stand in for them. Takes the record out of `files`.
Attempt RunAttempt(const Job& job, absl::Span<const absl::string_view> inputs, JobFiles& files,
                   const Limits& limits, const AttemptHooks& hooks, PchOrder* pch = nullptr);

}  // namespace cubind
