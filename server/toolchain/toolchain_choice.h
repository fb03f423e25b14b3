#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/cuda/arch.h"
#include "server/toolchain/toolchain.h"

namespace cubind {

// What a request asks of its toolchain.
struct ToolchainNeeds {
  absl::Span<const Arch> targets;
  bool compiler = false;
  bool linker = false;
  // Whether the client's driver would have to compile the output, as it must PTX.
  bool gives_ptx = false;
  // The ids of those that have failed at it.
  absl::Span<const std::string> passed_over;
};

// A toolchain, or why the one in some place does not work.
using Candidate = absl::StatusOr<std::shared_ptr<const Toolchain>>;

// The best that fits, as ToolchainChoice in cubind.proto describes. The error names each of the
// others, with what speaks against it.
Candidate ChooseAmong(absl::Span<const Candidate> candidates, const v1::ToolchainChoice& choice,
                      const ToolchainNeeds& needs);

absl::Status NoToolchainFits(absl::string_view why);

}  // namespace cubind
