#include "client/guest/library/driver/process_claim.h"

#include <pthread.h>

namespace cubind {
namespace {

constinit std::atomic<int> generation = 1;

[[gnu::constructor]] void CountForks() {
  pthread_atfork(nullptr, nullptr, [] { ++generation; });
}

}  // namespace

int ForkGeneration() { return generation.load(std::memory_order_relaxed); }

}  // namespace cubind
