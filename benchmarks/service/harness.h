#pragma once

#include <functional>
#include <string>
#include <vector>

#include "benchmarks/timing.h"
#include "client/service/connection.h"
#include "tests/support/daemon.h"
#include "tests/support/direct.h"

namespace cubind::benchmarks {

using test::Words;

struct Row {
  enum class Goal { kAtMost, kAtLeast, kFaster };

  // cubind over the baseline, or for kFaster the baseline over cubind.
  double ratio() const { return goal == Goal::kFaster ? baseline / cubind : cubind / baseline; }
  bool is_met() const { return goal == Goal::kAtMost ? ratio() <= target : ratio() >= target; }

  std::string name;
  std::string baseline_name;
  double cubind = 0;
  double baseline = 0;
  Goal goal = Goal::kAtMost;
  double target = 1;
  // "s" is printed in the unit that suits it.
  std::string unit = "s";
};

// Prints a row of a Markdown table at once, so that a run that is cut short has shown something.
void Report(const Row& row);
void PrintTableHead();

// The groups of cases.
void MeasureHits();
void MeasureDriverCache();
void MeasureMisses();
void MeasureBatches();
void MeasureEntries();
void MeasurePacks();
void MeasureFragments();
void MeasureLargeHits();

// What this program does as its own child.
int ServeBareCalls(const std::string& socket);
int CompileVariants(int prologue, int first, int count);
std::string OwnPath();

// The medians of two trials, each of which returns its seconds. They take turns, so that a change
// of clocks or load falls on both.
std::pair<double, double> Medians(int rounds, const std::function<double()>& first,
                                  const std::function<double()>& second);

// A kernel without headers, whose cubin has about 16 KiB. Each number gives another.
SourceSpec PlainKernel(int number);
// A block reduction and sort. The numbers tell prologues and bodies apart.
SourceSpec CubKernel(int prologue, int body, Words options = {});

// Builds for sm_90, and throws unless the result has that origin.
v1::Result Expect(v1::Origin origin, Connection& client, const SourceSpec& source);
// Returns the seconds that NVRTC takes in this process.
double TimeNvrtc(const SourceSpec& source);

}  // namespace cubind::benchmarks
