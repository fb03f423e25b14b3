#include "base/link/zstd_entropy.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/plain/bytes.h"

namespace cubind::linking {
namespace {

constexpr size_t kMaxSymbols = 256;
constexpr int kMaxStateBits = 9;
constexpr int kMaxCodeBits = 11;

int WidthOf(uint64_t number) { return static_cast<int>(std::bit_width(number)); }

// Bits outside `bytes` are zeros.
uint64_t BitsAt(std::string_view bytes, int64_t first, int count) {
  uint64_t value = 0;
  for (int64_t at = first + count - 1; at >= first; --at) {
    const uint8_t byte = at < 0 ? 0 : ReadAt<uint8_t>(bytes, at / 8).value_or(0);
    value = value << 1 | (byte >> (at & 7) & 1);
  }
  return value;
}

// Of each symbol but the last.
std::vector<size_t> TakeWeights(std::string_view& data) {
  std::vector<size_t> weights;
  const uint64_t header = TakeNumber(data, 1);
  if (header >= 128) {
    const auto count = static_cast<int64_t>(header - 127);
    const std::string_view nibbles = TakeBytes(data, (count + 1) / 2);
    for (int64_t i = 0; i < count; ++i) weights.push_back(BitsAt(nibbles, (i ^ 1) * 4, 4));
    return weights;
  }
  // Two decoders take turns until the bits run out.
  std::string_view coded = TakeBytes(data, header);
  std::vector<FseDecoder> decoders(2, FseDecoder::Described(coded));
  BackwardBits bits(coded);
  for (FseDecoder& decoder : decoders) decoder.Start(bits);
  while (weights.size() < kMaxSymbols) {
    FseDecoder& decoder = decoders[weights.size() % 2];
    weights.push_back(decoder.symbol());
    if (bits.is_overdrawn()) return weights;
    decoder.Advance(bits);
  }
  ThrowDoesNotUnpack();
}

class HuffmanDecoder {
 public:
  explicit HuffmanDecoder(std::vector<size_t> weights) {
    uint64_t total = 0;
    for (const size_t weight : weights) {
      if (weight > kMaxCodeBits) ThrowDoesNotUnpack();
      total += (uint64_t{1} << weight) / 2;
    }
    longest_ = WidthOf(total);
    const uint64_t rest = (uint64_t{1} << longest_) - total;
    if (total == 0 || longest_ > kMaxCodeBits + 1 || !std::has_single_bit(rest)) {
      ThrowDoesNotUnpack();
    }
    weights.push_back(WidthOf(rest));
    for (int weight = 1; weight <= longest_; ++weight) {
      for (size_t symbol = 0; symbol < weights.size(); ++symbol) {
        if (weights[symbol] != static_cast<size_t>(weight)) continue;
        codes_.insert(codes_.end(), size_t{1} << (weight - 1),
                      {static_cast<char>(symbol), longest_ + 1 - weight});
      }
    }
  }

  void Append(std::string_view stream, size_t count, std::string& literals) const {
    BackwardBits bits(stream);
    for (uint64_t window = bits.Take(longest_); count > 0; --count) {
      const Code& code = codes_[window];
      literals += code.symbol;
      window = (window << code.bits | bits.Take(code.bits)) % codes_.size();
    }
  }

 private:
  struct Code {
    char symbol;
    int bits;
  };

  int longest_ = 0;
  // By the next `longest_` bits.
  std::vector<Code> codes_;
};

}  // namespace

void ThrowDoesNotUnpack() { throw UnreadableData::Damaged("a cubin does not unpack"); }

std::string_view TakeBytes(std::string_view& data, uint64_t size) {
  if (size > data.size()) ThrowDoesNotUnpack();
  return std::exchange(data, data.substr(size)).substr(0, size);
}

uint64_t TakeNumber(std::string_view& data, uint64_t size) {
  return BitsAt(TakeBytes(data, size), 0, static_cast<int>(8 * size));
}

BackwardBits::BackwardBits(std::string_view bytes) : bytes_(bytes) {
  if (bytes.empty() || bytes.back() == 0) ThrowDoesNotUnpack();
  left_ = 8 * (std::ssize(bytes) - 1) + WidthOf(static_cast<uint8_t>(bytes.back())) - 1;
}

uint64_t BackwardBits::Take(int count) {
  left_ -= count;
  return BitsAt(bytes_, left_, count);
}

FseDecoder::FseDecoder(const std::vector<int>& shares, int log)
    : log_(log), states_(size_t{1} << log) {
  const size_t size = states_.size();
  size_t first_rare = size;
  for (size_t symbol = 0; symbol < shares.size(); ++symbol) {
    if (shares[symbol] < 0) states_[--first_rare].symbol = symbol;
  }
  std::vector<size_t> counters;
  for (size_t symbol = 0, at = 0; symbol < shares.size(); ++symbol) {
    counters.push_back(std::abs(shares[symbol]));
    for (int i = 0; i < shares[symbol]; ++i) {
      states_[at].symbol = symbol;
      do {
        at = (at + size / 2 + size / 8 + 3) % size;
      } while (at >= first_rare);
    }
  }
  for (State& state : states_) {
    const size_t counter = counters[state.symbol]++;
    state.bits = log + 1 - WidthOf(counter);
    state.next = (counter << state.bits) - size;
  }
}

FseDecoder FseDecoder::Described(std::string_view& data) {
  int64_t used = 0;
  const auto take = [&](int count) {
    return static_cast<int>(BitsAt(data, std::exchange(used, used + count), count));
  };
  const int log = take(4) + 5;
  if (log > kMaxStateBits) ThrowDoesNotUnpack();
  std::vector<int> shares;
  for (int left = 1 << log; left > 0; left -= std::abs(shares.back())) {
    // The smallest values do without the top bit.
    const int bits = WidthOf(left + 1) - 1;
    const int short_values = (2 << bits) - 2 - left;
    int value = take(bits);
    if (value >= short_values && take(1) != 0) value += (1 << bits) - short_values;
    shares.push_back(value - 1);
    for (int zeros = 3; value == 1 && zeros == 3;) {
      zeros = take(2);
      shares.resize(shares.size() + zeros);
    }
    if (shares.size() > kMaxSymbols) ThrowDoesNotUnpack();
  }
  TakeBytes(data, (used + 7) / 8);
  return {shares, log};
}

std::string TakeLiterals(std::string_view& block, size_t count) {
  enum : uint8_t { kRaw, kRepeated, kCoded };
  const uint64_t kind = BitsAt(block, 0, 2);
  const uint64_t format = BitsAt(block, 2, 2);
  if (kind == kRaw || kind == kRepeated) {
    const uint64_t size =
        format % 2 == 0 ? TakeNumber(block, 1) >> 3 : TakeNumber(block, format == 1 ? 2 : 3) >> 4;
    if (kind == kRaw) return std::string(TakeBytes(block, size));
    return std::string(size, TakeBytes(block, 1).front());
  }
  if (kind != kCoded) ThrowDoesNotUnpack();

  const int size_bits = format < 2 ? 10 : format == 2 ? 14 : 18;
  const std::string_view header = TakeBytes(block, (4 + 2 * size_bits) / 8);
  const uint64_t size = BitsAt(header, 4, size_bits);
  std::string_view coded = TakeBytes(block, BitsAt(header, 4 + size_bits, size_bits));
  const HuffmanDecoder decoder(TakeWeights(coded));
  const uint64_t streams = format == 0 ? 1 : 4;
  std::string_view lengths = TakeBytes(coded, 2 * (streams - 1));
  std::string literals;
  for (const size_t wanted = std::min<size_t>(count, size); literals.size() < wanted;) {
    const std::string_view stream =
        TakeBytes(coded, lengths.empty() ? coded.size() : TakeNumber(lengths, 2));
    decoder.Append(stream, std::min((size + streams - 1) / streams, wanted - literals.size()),
                   literals);
  }
  return literals;
}

}  // namespace cubind::linking
