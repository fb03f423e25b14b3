#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace cubind {

// A word of shared memory at which the program's first process waits, as it ends, for the last
// uploads and the summary. By then it may have forbidden itself any system call, and this takes
// none.
class SummaryGate {
 public:
  // `run` is the name of the agent's socket. A gate that could not be mapped is open.
  static void Create(std::string_view run);
  static SummaryGate Map(std::string_view run);
  static void Remove(std::string_view run);

  bool is_closed() const { return word_ != nullptr && *word_ != State::kOpen; }
  bool has_waiter() const { return word_ != nullptr && *word_ >= State::kAwaited; }

  // Spins until the gate is opened, or until `patience_seconds` have passed without a Prolong.
  void Await(int patience_seconds) const;
  void Prolong() const;
  void Open() const;

 private:
  // Each Prolong adds one to kAwaited.
  enum class State : uint32_t { kClosed, kOpen, kAwaited };

  std::atomic<State>* word_ = nullptr;
};

}  // namespace cubind
