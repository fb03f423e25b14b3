#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/arch.h"
#include "server/cache_search.h"
#include "server/caller.h"
#include "server/config.h"
#include "server/job.h"
#include "server/toolchain_set.h"

namespace cubind {

// A request that has been checked, and the jobs that it comes to.
class Plan {
 public:
  // `request` must outlive the plan. Its blobs go to `caller`.
  static absl::StatusOr<Plan> Make(const v1::BuildRequest& request, const Config& config,
                                   ToolchainSet& toolchains, Caller& caller);

  const std::vector<Arch>& targets() const { return targets_; }

  // For each target in turn, a job for each source.
  const std::vector<Job>& compiles() const { return compiles_; }
  size_t sources_per_target() const { return compiles_.size() / targets_.size(); }

  // The link for one target, given what its source fragments compiled to.
  absl::StatusOr<Job> LinkJob(size_t target, absl::Span<const Answer> sources,
                              Caller& caller) const;

 private:
  Plan(const v1::BuildRequest& request, const Config& config)
      : request_(&request), config_(&config) {}

  absl::Status ReadTargets(const google::protobuf::RepeatedPtrField<std::string>& names);
  absl::Status PlanCompile(ToolchainSet& toolchains, Caller& caller);
  absl::Status PlanLink(ToolchainSet& toolchains, Caller& caller);
  absl::StatusOr<records::Compile> AcceptSource(const v1::Source& source, Caller& caller) const;
  Job NewJob(bool is_link, const Arch& target, const std::vector<std::string>& options) const;
  absl::StatusOr<Job> CompileJob(const records::Compile& compile, const v1::Source& source,
                                 const Arch& target, v1::Format format) const;

  const v1::BuildRequest* request_;
  const Config* config_;
  std::vector<Arch> targets_;
  std::shared_ptr<Toolchain> toolchain_;
  std::vector<Job> compiles_;
  // For each target. The inputs that come from source have no digest yet.
  std::vector<Job> links_;
};

// Such as "LTO-IR".
std::string DescribeFormat(v1::Format format);

// The output of that format in an entry, or null.
const records::Output* FindOutput(const records::Entry& entry, v1::Format format);

}  // namespace cubind
