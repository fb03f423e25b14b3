#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/limits.h"
#include "server/tool/job.h"
#include "server/tool/outcome.h"
#include "server/toolchain/toolchain_choice.h"

namespace cubind {

// What a tool may use as it plans a request.
struct Planning {
  const Limits& limits;
  const std::string& salt;
  // A look-up starts no job, so no job's input has to be read.
  bool is_lookup = false;
  // Takes a blob of the request, whether it came in full or by digest.
  std::function<absl::StatusOr<Digest>(const v1::Blob&, absl::string_view name)> accept;
  std::function<Candidate(const v1::ToolchainChoice&, const ToolchainNeeds&)> choose;
  // What Plan::doubtful_toolchain gave in the request's earlier attempts.
  absl::Span<const std::string> passed_over;
};

// A request that has been checked, and the jobs that it comes to. Each call is made once, in order.
class Plan {
 public:
  virtual ~Plan() = default;

  // The jobs that make the inputs of the others.
  virtual absl::Span<const Job> preparations() const { return {}; }
  // The jobs whose results were asked for, given an answer to each preparation.
  virtual absl::StatusOr<absl::Span<const Job>> Jobs(absl::Span<const Answer> prepared) = 0;
  // Given an answer to each of those. A fault becomes the status.
  virtual absl::StatusOr<v1::BuildResponse> Respond(absl::Span<const Answer> answers) = 0;
  // After that: the id of its toolchain, if it failed and another might not.
  virtual std::string doubtful_toolchain() const { return ""; }
};

}  // namespace cubind
