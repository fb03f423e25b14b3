#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/tool/plan.h"

// A source for NVRTC on its way through a request, be it a compile's or a link's fragment.

namespace cubind {

// Checks it, and takes its blobs.
absl::StatusOr<records::Compile> AcceptSource(const v1::Source& source, const Toolchain& toolchain,
                                              const Planning& planning);

// `compile` is what AcceptSource made of `source`.
absl::StatusOr<Job> CompileJob(const records::Compile& compile, const v1::Source& source,
                               const Arch& target, v1::Format format,
                               std::shared_ptr<const Toolchain> toolchain, const std::string& salt);

// The job's log, or its fault, with the real paths of the toolkit.
absl::StatusOr<std::string> LogOfCompile(const Job& job, const Outcome& outcome);

// The way back. Adds the recipe's files to the request's offers, as those of `position`.
void RestoreSource(const records::Recipe& recipe, uint32_t position, v1::Source& source,
                   v1::BuildRequest& request);

}  // namespace cubind
