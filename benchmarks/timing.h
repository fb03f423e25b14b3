#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace cubind::benchmarks {

template <typename Work>
double Seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double Quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values.at(static_cast<size_t>(fraction * static_cast<double>(values.size())));
}

}  // namespace cubind::benchmarks
