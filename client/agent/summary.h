#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"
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
  bool verify = false;
  std::string outer_run;
  UniqueFd summary_output;
  UniqueFd misses;
};

// Counts what became of a run's calls, and tells the user at the end. Thread-safe.
class Summary {
 public:
  explicit Summary(RunOfAgent run)
      : run_(std::move(run)),
        gate_(run_.socket_name.empty() ? SummaryGate() : SummaryGate::Map(run_.socket_name)) {}

  bool verifies() const { return run_.verify; }
  const SummaryGate& gate() const { return gate_; }

  // A call that is passed through counts by the first clause of its reason.
  void Count(const Tally& tally);
  void CountFound(v1::Origin origin, double seconds, const std::string& name);
  void CountPassed(const absl::Status& reason, const std::string& name);
  // Reports a difference at once.
  void CountComparison(absl::string_view name, Comparison comparison);

  // Prints the line, lets go of the output so that a pipe's reader sees its end, and opens the
  // gate.
  void Finish();
  // Says that no miss has gone unseen.
  void EndMisses() const;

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
};

}  // namespace cubind::agent
