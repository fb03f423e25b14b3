#include "client/agent/summary.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "client/agent/last_uploads.h"
#include "client/agent/launch.h"
#include "client/agent/programs/tool.h"
#include "client/service/notices.h"
#include "client/service/passed_calls.h"
#include "client/wire/agent_line.h"

namespace cubind::agent {
namespace {

// A reason can quote the server, and so be different each time.
constexpr size_t kMaxCountedReasons = 12;

std::string Counted(int count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

// Empty for a call that is no miss.
std::string MissLine(const Tally& tally) {
  const std::string name = tally.name.empty() ? "a program without a name" : tally.name;
  const std::string why = tally.reason.substr(0, tally.reason.find('\n'));
  if (tally.kind == Tally::Kind::kPassed)
    return absl::StrCat("passed through ", name, " (", why, ")");
  if (tally.kind == Tally::Kind::kJoin) return "waited for " + name;
  if (tally.kind == Tally::Kind::kCompile) return "compiled " + name;
  return tally.kind == Tally::Kind::kLink ? "linked " + name : "";
}

}  // namespace

Summary::Summary(RunOfAgent run)
    : run_(std::move(run)),
      gate_(run_.socket_name.empty() ? SummaryGate() : SummaryGate::Map(run_.socket_name)) {
  if (run_.report.empty()) return;
  report_.emplace(run_.report, run_.program, run_.spares_earlier_report,
                  [this](const absl::Status& failure) {
                    const absl::MutexLock lock(&mutex_);
                    Print(absl::StrCat("--report (CUBIND_REPORT): ", failure.message()));
                  });
}

void Summary::Count(const Tally& tally) {
  if (tally.kind == Tally::Kind::kEnd) {
    if (tally.name == absl::StrCat(run_.program)) Finish();
    return;
  }
  TellOuterRun(tally);
  // A build passes hundreds of calls through that are no misses, so one stands for all its kind.
  if (tally.kind <= Tally::Kind::kPassedWithoutMiss) {
    RecordPassedCall(tally.kind == Tally::Kind::kPassed ? tally.name : "a call", tally.reason);
  }
  const absl::MutexLock lock(&mutex_);
  if (tally.kind == Tally::Kind::kLoaded) {
    if (other_compilers_.insert(tally.name).second) TellMissWatch(kLoadedLine + tally.name);
    return;
  }
  if (!std::exchange(has_seen_call_, true)) TellMissWatch(kSawCallLine);
  TellMissWatch(MissLine(tally));
  ++calls_[tally.kind];
  if (report_) report_->Count(tally);
  if (tally.is_hit()) {
    seconds_saved_ += tally.seconds_saved;
  } else if (tally.is_passed()) {
    const std::string reason = tally.reason.substr(0, tally.reason.find_first_of(";\n"));
    const bool has_room = passed_.size() < kMaxCountedReasons || passed_.contains(reason);
    ++passed_[has_room ? reason : "other reasons"];
  }
}

void Summary::CountFound(v1::Origin origin, double seconds, const std::string& name,
                         const std::string& tool) {
  Count({origin == v1::ORIGIN_JOINED ? Tally::Kind::kJoin : Tally::Kind::kHit, name, "",
         verifies() ? 0 : seconds, tool});
}

void Summary::CountPassed(const absl::Status& reason, const std::string& name,
                          const std::string& tool) {
  if (CauseOf(reason) == kNoWork) return;
  Count({CauseOf(reason) == kNoMiss ? Tally::Kind::kPassedWithoutMiss : Tally::Kind::kPassed, name,
         std::string(reason.message()), 0, tool});
}

void Summary::CountComparison(absl::string_view name, Comparison comparison) {
  const absl::MutexLock lock(&mutex_);
  ++comparisons_[comparison];
  if (comparison != Comparison::kDifferent) return;
  Print(absl::StrCat("the code served for ", name,
                     " differs from what the program's own library makes, which is used instead"));
}

void Summary::Finish() {
  std::call_once(finished_, [this] {
    if (report_) report_->Settle();
    AwaitLastUploads(gate_);
    {
      const absl::MutexLock lock(&mutex_);
      if (run_.summary_output.valid()) WriteAll(run_.summary_output.get(), TakeNotices());
      const std::string others = absl::StrJoin(other_compilers_, " and ");
      if (run_.summary) {
        Print(Line() + (others.empty() ? "" : "; the program loaded " + others + ", not served"));
      }
      run_.summary_output = UniqueFd();
    }
    TellOuterRun({Tally::Kind::kEnd, absl::StrCat(run_.program)});
    if (gate_.is_closed()) SummaryGate::Remove(run_.socket_name);
    gate_.Open();
  });
}

void Summary::End(bool has_seen_all) {
  Finish();
  if (report_) report_->Settle();
  if (has_seen_all) TellMissWatch(kSawAllLine);
}

void Summary::TellOuterRun(const Tally& tally) const {
  if (!run_.outer_run.empty()) AgentLine::Tell(SocketAddress(run_.outer_run), tally);
}

void Summary::TellMissWatch(absl::string_view line) const {
  if (run_.misses.valid() && !line.empty()) WriteAll(run_.misses.get(), Printable(line) + "\n");
}

std::string Summary::Line() {
  if (!has_seen_call_) {
    return "caught nothing: the program ran no compiler that cubind serves, found its kernels in "
           "its own cache, or has its compiler linked in statically";
  }
  using enum Tally::Kind;
  std::string line =
      absl::StrCat(Counted(calls_[kHit] + calls_[kJoin], "hit"), ", ",
                   Counted(calls_[kCompile], "compile"), ", ", Counted(calls_[kLink], "link"), ", ",
                   calls_[kPassed] + calls_[kPassedWithoutMiss], " passed through");
  if (!passed_.empty()) {
    absl::StrAppend(&line, " (", absl::StrJoin(passed_, "; ", absl::PairFormatter(": ")), ")");
  }
  absl::StrAppendFormat(&line, ", %.1f s saved", seconds_saved_);
  const int differences = comparisons_[Comparison::kDifferent];
  const int compared = comparisons_[Comparison::kSame] + differences;
  const int as_linked = comparisons_[Comparison::kOnlyAsLinked];
  if (compared + as_linked > 0) {
    absl::StrAppend(&line, "; ", compared, " verified, ", Counted(differences, "difference"));
  }
  if (as_linked > 0)
    absl::StrAppend(&line, " (", as_linked, " LTO-IR verified only as far as linked)");
  if (const int others = comparisons_[Comparison::kIncomparable]; others > 0) {
    absl::StrAppend(&line, "; ", others,
                    " not verified, since the code varies with paths or from run to run");
  }
  return line;
}

void Summary::Print(absl::string_view line) const {
  if (!run_.summary_output.valid()) return;
  WriteAll(run_.summary_output.get(), absl::StrCat("cubind: ", Printable(line), "\n"));
}

}  // namespace cubind::agent
