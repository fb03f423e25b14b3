// Measures the service, each case beside its baseline. docs/internals/testing.md has the method.

#include <algorithm>
#include <iostream>
#include <thread>

#include "benchmarks/service/harness.h"

namespace cubind::benchmarks {
namespace {

const std::vector<std::pair<std::string, void (*)()>> kGroups = {{"hits", MeasureHits},
                                                                 {"driver", MeasureDriverCache},
                                                                 {"misses", MeasureMisses},
                                                                 {"batches", MeasureBatches},
                                                                 {"entries", MeasureEntries},
                                                                 {"fragments", MeasureFragments},
                                                                 {"large-hits", MeasureLargeHits},
                                                                 {"packs", MeasurePacks}};

int Main(const Words& words) {
  if (words.size() == 2 && words[0] == "--serve-bare") return ServeBareCalls(words[1]);
  if (words.size() == 4 && words[0] == "--compile-variants") {
    return CompileVariants(std::stoi(words[1]), std::stoi(words[2]), std::stoi(words[3]));
  }
  for (const std::string& word : words) {
    if (std::ranges::count(kGroups, word, [](const auto& group) { return group.first; }) > 0)
      continue;
    std::cerr << "usage: service_benchmark [GROUP]...\nThe groups:";
    for (const auto& [name, measure] : kGroups) std::cerr << " " << name;
    std::cerr << "\n";
    return 2;
  }
  std::cout << std::thread::hardware_concurrency() << " cores, the toolkit in " << test::Toolkit()
            << "\n\n";
  PrintTableHead();
  for (const auto& [name, measure] : kGroups) {
    if (words.empty() || std::ranges::count(words, name) > 0) measure();
  }
  return 0;
}

}  // namespace
}  // namespace cubind::benchmarks

int main(int argc, char** argv) {
  try {
    return cubind::benchmarks::Main({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "service_benchmark: " << error.what() << "\n";
    return 1;
  }
}
