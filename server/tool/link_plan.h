#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/tool/plan.h"

namespace cubind {

// For each target, a compile of each source fragment and then a link.
class LinkPlan final : public Plan {
 public:
  static absl::StatusOr<std::unique_ptr<Plan>> Make(const v1::LinkRequest& request,
                                                    const Planning& planning);

  absl::Span<const Job> preparations() const override { return compiles_; }
  // Leaves out a target for which a source does not compile.
  absl::StatusOr<absl::Span<const Job>> Jobs(absl::Span<const Answer> prepared) override;
  absl::StatusOr<v1::BuildResponse> Respond(absl::Span<const Answer> answers) override;
  std::string doubtful_toolchain() const override;

 private:
  std::string salt_;
  // Empty if it has made all of its inputs itself.
  std::string linker_of_given_code_;
  bool has_failed_link_ = false;
  // For each target in turn, a job for each source.
  std::vector<Job> compiles_;
  // Until Jobs is called, there is one for each target, whose inputs from source have no digest.
  std::vector<Job> links_;
  v1::BuildResponse response_;
  // Where in the response each link's result goes.
  std::vector<v1::Result*> results_;
};

}  // namespace cubind
