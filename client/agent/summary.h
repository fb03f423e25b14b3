#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"
#include "client/agent/report.h"
#include "client/wire/summary_gate.h"
#include "client/wire/tally.h"
#include "cubind/v1/cubind.pb.h"

namespace cubind::agent {

// What --verify found.
enum class Comparison { kSame, kDifferent, kIncomparable, kOnlyAsLinked };

// The `cubind run` that an agent works for. launch.h describes the fields.
struct RunOfAgent {
  pid_t program = 0;
  std::string socket_name;
  std::string outer_run;
  std::string report;
  bool summary = false;
  bool verify = false;
  bool spares_earlier_report = false;
  UniqueFd summary_output;
  UniqueFd misses;
};

// Counts what became of a run's calls, and tells the user at the end. Thread-safe.
class Summary {
 public:
  explicit Summary(RunOfAgent run);

  bool verifies() const { return run_.verify; }
  const SummaryGate& gate() const { return gate_; }

  // A call that is passed through counts by the first clause of its reason.
  void Count(const Tally& tally);
  void CountFound(v1::Origin origin, double seconds, const std::string& name,
                  const std::string& tool);
  void CountPassed(const absl::Status& reason, const std::string& name, const std::string& tool);
  // Reports a difference at once.
  void CountComparison(absl::string_view name, Comparison comparison);

  // Settles the report, prints the line, lets go of the output so that a pipe's reader sees its
  // end, and opens the gate.
  void Finish();
  // As the agent ends. `has_seen_all` unless it is cut short.
  void End(bool has_seen_all);

 private:
  void TellOuterRun(const Tally& tally) const;
  void TellMissWatch(absl::string_view line) const;
  std::string Line() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Print(absl::string_view line) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  RunOfAgent run_;
  const SummaryGate gate_;
  std::once_flag finished_;
  absl::Mutex mutex_;
  std::map<Tally::Kind, int> calls_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, int> passed_ ABSL_GUARDED_BY(mutex_);
  std::map<Comparison, int> comparisons_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> other_compilers_ ABSL_GUARDED_BY(mutex_);
  bool has_seen_call_ ABSL_GUARDED_BY(mutex_) = false;
  double seconds_saved_ ABSL_GUARDED_BY(mutex_) = 0;
  // Last, since its thread may print.
  std::optional<Report> report_;
};

}  // namespace cubind::agent
