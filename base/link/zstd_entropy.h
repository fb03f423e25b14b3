#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Zstandard's two entropy codes, as RFC 8878 has them. They are written to be small, not fast.
// Everything throws UnreadableData on what is not sound.
namespace cubind::linking {

[[noreturn]] void ThrowDoesNotUnpack();

// Both take from the front of `data`. The number is little-endian.
std::string_view TakeBytes(std::string_view& data, uint64_t size);
uint64_t TakeNumber(std::string_view& data, uint64_t size);

// A stream that is read from its last set bit towards its start, and then gives zeros.
class BackwardBits {
 public:
  explicit BackwardBits(std::string_view bytes);

  uint64_t Take(int count);
  bool is_overdrawn() const { return left_ < 0; }

 private:
  std::string_view bytes_;
  int64_t left_ = 0;
};

// A decoder of the finite state entropy code.
class FseDecoder {
 public:
  // `shares` has each symbol's part of 2^`log` states, or -1 for less than one.
  FseDecoder(const std::vector<int>& shares, int log);
  // Takes the shares from the front of `data`.
  static FseDecoder Described(std::string_view& data);

  void Start(BackwardBits& bits) { state_ = bits.Take(log_); }
  size_t symbol() const { return states_[state_].symbol; }
  void Advance(BackwardBits& bits) {
    state_ = states_[state_].next + bits.Take(states_[state_].bits);
  }

 private:
  struct State {
    size_t symbol = 0;
    int bits = 0;
    size_t next = 0;
  };

  int log_;
  std::vector<State> states_;
  size_t state_ = 0;
};

// Takes the literals' section from the front of a frame's first block, and returns at least the
// first `count` of them, or all.
std::string TakeLiterals(std::string_view& block, size_t count);

}  // namespace cubind::linking
