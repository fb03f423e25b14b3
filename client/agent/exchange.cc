#include "client/agent/exchange.h"

#include "base/status.h"

namespace cubind::agent {
namespace {

absl::Status FindOrMake(const std::shared_ptr<GuestWork>& work, const std::string& name,
                        const std::string& tool, Guest& guest, HostFirst& service,
                        Summary& summary) {
  const auto make = [&](const std::function<void()>& give_way) {
    return work->Make(guest, give_way);
  };
  CUBIND_ASSIGN_OR_RETURN(
      const Found found,
      service.FindOrMake({work->request(), std::bind_front(&GuestWork::Look, work)}, make));
  if (found.origin == v1::ORIGIN_COMPILED ||
      work->request().mode() != v1::DepositRequest::MODE_FIND_OR_MAKE) {
    summary.Count({.kind = Tally::Kind::kCompile, .name = name, .tool = tool});
    return absl::OkStatus();
  }
  CUBIND_ASSIGN_OR_RETURN(const std::string frame, work->Serve(found.files));
  summary.CountFound(found.origin, found.seconds, name, tool);
  if (!summary.verifies()) {
    guest.Send(frame);
  } else if (const absl::StatusOr<Comparison> seen = work->Compare(guest, found.files); seen.ok()) {
    summary.CountComparison(work->request().name(), *seen);
    if (*seen == Comparison::kDifferent) service.Reject({found.receipt});
  }
  return absl::OkStatus();
}

}  // namespace

void Exchange(const Described& work, const std::string& tool, Guest& guest, HostFirst& service,
              Summary& summary) {
  if (!work.ok()) return summary.CountPassed(work.status(), "a call of " + tool, tool);
  const std::string name = absl::StrCat((*work)->request().name(), " with ", tool);
  const absl::Status status = FindOrMake(*work, name, tool, guest, service, summary);
  if (!status.ok()) summary.CountPassed(status, name, tool);
}

}  // namespace cubind::agent
