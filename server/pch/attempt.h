#pragma once

#include <functional>
#include <memory>

#include "absl/types/span.h"
#include "server/caller/job_files.h"
#include "server/tool/outcome.h"

namespace cubind {

// What a compile does about a precompiled header, whose file it gets as a descriptor.
struct PchOrder {
  worker::Compile::Pch mode = worker::Compile::NO_PCH;
  int file = -1;
  // NVRTC's memory is laid out for the forks of one parent process. An order that uses a file names
  // that parent, and one that makes a file learns it.
  std::weak_ptr<const void> parent;
  // Answers in place of the attempt's files, which it may ask in turn.
  std::function<absl::StatusOr<FileAnswer>(const v1::Probe&)> answer;
};

struct AttemptHooks {
  std::function<bool()> is_wanted;
  // Called once a worker has the job.
  std::function<void()> started = [] {};
};

// One run of a job on a worker. A precompiled header takes several to make, and may cost a job a
// second.
struct Attempt {
  const Job& job;
  // Those that the job names, or their stand-ins.
  absl::Span<const absl::string_view> inputs;
  // The outcome takes its recipe.
  JobFiles& files;
  const AttemptHooks& hooks;
  PchOrder* pch = nullptr;
};

using AttemptRunner = std::function<Outcome(const Attempt&)>;

}  // namespace cubind
