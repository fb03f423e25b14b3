#include "client/agent/agent.h"

#include <system_error>

#include "absl/strings/str_join.h"
#include "base/os/thread.h"
#include "base/status.h"
#include "client/agent/compare/same_code.h"
#include "client/agent/compiler_job.h"
#include "client/agent/exchange.h"
#include "client/agent/library_builds.h"
#include "client/agent/process_watch.h"
#include "client/agent/tuning_turn.h"

namespace cubind::agent {
namespace {

constexpr char kUnknownTool[] = "unknown";

}  // namespace

// A guest that is hung up on uses its own tool. It is counted first, since it may then end.
void Agent::Welcome(UniqueFd socket) {
  const auto shared = std::make_shared<UniqueFd>(std::move(socket));
  const absl::Status started = StartDetachedThread([this, shared] {
    try {
      Guest guest(shared->get());
      Converse(guest);
    } catch (const std::system_error& error) {
      summary_.CountPassed(absl::InternalError(error.what()), "a call", kUnknownTool);
    }
  });
  if (!started.ok()) summary_.CountPassed(started, "a call", kUnknownTool);
}

void Agent::Converse(Guest& guest) {
  const std::string frame = guest.Receive();
  // It may come from another agent, which could not pass notices on either.
  if (const auto tally = Decode<Tally>(frame)) return summary_.Count(*tally);

  if (auto call = Decode<CompilerCall>(frame)) {
    Answer(*std::move(call), guest);
  } else if (const auto query = Decode<DepositQuery>(frame)) {
    Exchange(WorkOf(*query, settings_), query->tool, guest, service_, summary_);
  } else if (const auto command = Decode<ToolCall>(frame)) {
    if (IsPartOfDeposit(ParentOf(guest.process()), command->program)) return;
    Exchange(WorkOf(*command, settings_), command->tool, guest, service_, summary_);
  } else if (const auto turn = Decode<TurnQuery>(frame)) {
    return GiveTurn(*turn, guest);
  } else if (const auto greeting = Decode<Greeting>(frame)) {
    return ServeLibrary(*greeting, guest);
  }
  if (!frame.empty()) guest.PassOnNotices();
}

void Agent::Answer(CompilerCall call, Guest& guest) {
  if (call.kind == CompilerCall::Kind::kCompare) {
    const bool is_same = call.items.size() == 2 && SameCode(call.items[0].data, call.items[1].data);
    summary_.CountComparison(call.name, is_same ? Comparison::kSame : Comparison::kDifferent);
    if (!is_same) return service_.Reject(std::move(call.receipts));
    guest.Send(Encode(CompilerReply{CompilerReply::Kind::kServed}));
    return;
  }
  const auto add_name = [](std::string* out, const CallItem& input) { *out += input.name; };
  const std::string name = call.kind == CompilerCall::Kind::kCompile
                               ? call.name
                               : absl::StrJoin(call.items, " + ", add_name);
  const char* tool = call.kind == CompilerCall::Kind::kCompile ? kCompilerTool : kLinkerTool;
  const absl::StatusOr<CompilerReply> reply = Serve(std::move(call), name, tool);
  if (!reply.ok()) return summary_.CountPassed(reply.status(), name, tool);
  guest.Send(Encode(*reply));
}

absl::StatusOr<CompilerReply> Agent::Serve(CompilerCall call, const std::string& name,
                                           const char* tool) {
  CUBIND_ASSIGN_OR_RETURN(const CompilerJob job, CompilerJob::For(std::move(call)));
  CUBIND_ASSIGN_OR_RETURN(v1::Result result, service_.Build(job.spec, job.library));
  CUBIND_ASSIGN_OR_RETURN(CompilerReply reply, job.ReplyFrom(result));
  if (result.origin() == v1::ORIGIN_COMPILED) {
    const bool is_link = std::holds_alternative<LinkSpec>(job.spec.work);
    summary_.Count(
        {.kind = is_link ? Tally::Kind::kLink : Tally::Kind::kCompile, .name = name, .tool = tool});
  } else {
    summary_.CountFound(result.origin(), result.build_seconds(), name, tool);
  }
  if (summary_.verifies()) {
    reply.kind = CompilerReply::Kind::kServedToVerify;
    reply.receipt = result.receipt();
    if (!reply.ltoir.empty()) summary_.CountComparison(name, Comparison::kOnlyAsLinked);
  }
  return reply;
}

}  // namespace cubind::agent
