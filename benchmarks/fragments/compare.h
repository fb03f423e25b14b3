#pragma once

#include <cstdio>
#include <functional>
#include <vector>

#include "benchmarks/timing.h"

namespace cubind::benchmarks {

struct Contender {
  const char* name;
  // Returns the seconds of one trial.
  std::function<double()> trial;
};

// Prints each contender's median, and its ratio to the first's. After a warm-up they take turns,
// so that a change of clocks or load falls on all alike.
inline void Compare(const char* title, int rounds, const std::vector<Contender>& contenders) {
  std::vector<std::vector<double>> times(contenders.size());
  for (const Contender& contender : contenders) contender.trial();
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < contenders.size(); ++turn) {
      const size_t i = (turn + round) % contenders.size();
      times[i].push_back(contenders[i].trial());
    }
  }
  std::printf("%s (median of %d)\n", title, rounds);
  for (size_t i = 0; i < contenders.size(); ++i) {
    const double median = Quantile(times[i], 0.5);
    const bool is_short = median < 1e-4;
    std::printf("  %-44s %10.3f %s %8.3fx\n", contenders[i].name, median * (is_short ? 1e6 : 1e3),
                is_short ? "us" : "ms", median / Quantile(times[0], 0.5));
  }
}

}  // namespace cubind::benchmarks
