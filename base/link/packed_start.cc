#include "base/link/packed_start.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "base/link/zstd_entropy.h"

namespace cubind::linking {
namespace {

// Both formats give bytes as they are, and as copies of earlier ones.
class Output {
 public:
  explicit Output(size_t wanted) : wanted_(wanted) {}

  size_t missing() const { return wanted_ - bytes_.size(); }
  void Add(std::string_view literals) { bytes_ += literals.substr(0, missing()); }
  void Copy(uint64_t distance, uint64_t length) {
    for (; length > 0 && missing() > 0; --length) {
      if (distance == 0 || distance > bytes_.size()) ThrowDoesNotUnpack();
      bytes_ += bytes_[bytes_.size() - distance];
    }
  }
  std::string Take() { return std::move(bytes_); }

 private:
  size_t wanted_;
  std::string bytes_;
};

// Each pair is a value, and how often it follows.
std::vector<int> Runs(std::initializer_list<std::pair<int, size_t>> runs) {
  std::vector<int> values;
  for (const auto& [value, count] : runs) values.insert(values.end(), count, value);
  return values;
}

FseDecoder TakeDecoder(std::string_view& block, uint64_t mode, const std::vector<int>& usual_shares,
                       int usual_log) {
  enum : uint8_t { kUsual, kOneSymbol, kDescribed };
  if (mode == kUsual) return {usual_shares, usual_log};
  if (mode == kOneSymbol) return {Runs({{0, TakeNumber(block, 1)}, {1, 1}}), 0};
  if (mode != kDescribed) ThrowDoesNotUnpack();
  return FseDecoder::Described(block);
}

// A length's code says how many bits follow, and counts on from the codes before it.
uint64_t TakeLength(size_t code, size_t plain_codes, std::initializer_list<int> extra_bits,
                    BackwardBits& bits) {
  if (code < plain_codes) return code;
  uint64_t first = plain_codes;
  for (const int count : extra_bits) {
    if (code-- == plain_codes) return first + bits.Take(count);
    first += uint64_t{1} << count;
  }
  ThrowDoesNotUnpack();
}

// The values up to 3 stand for a recent distance.
uint64_t DistanceOf(uint64_t value, bool has_literals, std::array<uint64_t, 3>& recent) {
  const uint64_t rank = value - (has_literals ? 1 : 0);
  const uint64_t distance = value > 3 ? value - 3 : rank == 3 ? recent[0] - 1 : recent[rank];
  for (uint64_t i = std::min<uint64_t>(rank, 2); i > 0; --i) recent[i] = recent[i - 1];
  return recent[0] = distance;
}

void AddSequences(std::string_view block, uint64_t count, std::string_view& literals, Output& out) {
  const uint64_t modes = TakeNumber(block, 1);
  FseDecoder runs = TakeDecoder(
      block, modes >> 6,
      Runs({{4, 1}, {3, 1}, {2, 11}, {1, 3}, {2, 9}, {3, 1}, {2, 1}, {1, 5}, {-1, 4}}), 6);
  FseDecoder distances =
      TakeDecoder(block, modes >> 4 & 3, Runs({{1, 6}, {2, 3}, {1, 15}, {-1, 5}}), 5);
  FseDecoder copies = TakeDecoder(block, modes >> 2 & 3,
                                  Runs({{1, 1}, {4, 1}, {3, 1}, {2, 6}, {1, 37}, {-1, 7}}), 6);
  BackwardBits bits(block);
  for (FseDecoder* decoder : {&runs, &distances, &copies}) decoder->Start(bits);
  std::array<uint64_t, 3> recent = {1, 4, 8};
  for (; count > 0 && out.missing() > 0; --count) {
    const int width = static_cast<int>(distances.symbol());
    if (width > 31) ThrowDoesNotUnpack();
    const uint64_t distance = (uint64_t{1} << width) + bits.Take(width);
    const uint64_t copy =
        3 + TakeLength(copies.symbol(), 32,
                       {1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
                       bits);
    const uint64_t run =
        TakeLength(runs.symbol(), 16,
                   {1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, bits);
    out.Add(TakeBytes(literals, std::min<uint64_t>(run, out.missing())));
    out.Copy(DistanceOf(distance, run > 0, recent), copy);
    for (FseDecoder* decoder : {&runs, &copies, &distances}) decoder->Advance(bits);
  }
}

void AddCompressedBlock(std::string_view block, Output& out) {
  const std::string literals = TakeLiterals(block, out.missing());
  std::string_view unused = literals;
  uint64_t count = TakeNumber(block, 1);
  if (count == 255) {
    count = 0x7f00 + TakeNumber(block, 2);
  } else if (count >= 128) {
    count = (count - 128) * 256 + TakeNumber(block, 1);
  }
  if (count > 0) AddSequences(block, count, unused, out);
  out.Add(unused);
}

}  // namespace

std::string StartOfLz4Block(std::string_view block, size_t count) {
  const auto take_length = [&](uint64_t length) {
    for (uint64_t more = length == 15 ? 255 : 0; more == 255; length += more) {
      more = TakeNumber(block, 1);
    }
    return length;
  };
  Output out(count);
  while (out.missing() > 0 && !block.empty()) {
    const uint64_t token = TakeNumber(block, 1);
    out.Add(TakeBytes(block, take_length(token >> 4)));
    if (block.empty()) break;
    const uint64_t distance = TakeNumber(block, 2);
    out.Copy(distance, 4 + take_length(token & 15));
  }
  return out.Take();
}

std::string StartOfZstdFrame(std::string_view frame, size_t count) {
  constexpr uint64_t kMagic = 0xfd2fb528;
  if (TakeNumber(frame, 4) != kMagic) ThrowDoesNotUnpack();
  const uint64_t flags = TakeNumber(frame, 1);
  const bool has_window = (flags & 0x20) == 0;
  const uint64_t size_bytes = flags >> 6 == 0 && has_window ? 0 : uint64_t{1} << (flags >> 6);
  const uint64_t dictionary_bytes = (uint64_t{1} << (flags & 3)) / 2;
  TakeBytes(frame, (has_window ? 1 : 0) + dictionary_bytes + size_bytes);

  enum : uint8_t { kRaw, kRepeated, kCompressed };
  const uint64_t header = TakeNumber(frame, 3);
  const uint64_t size = header >> 3;
  Output out(count);
  switch (header >> 1 & 3) {
    case kRaw:
      out.Add(TakeBytes(frame, size));
      break;
    case kRepeated:
      out.Add(std::string(size, TakeBytes(frame, 1).front()));
      break;
    case kCompressed:
      AddCompressedBlock(TakeBytes(frame, size), out);
      break;
    default:
      ThrowDoesNotUnpack();
  }
  return out.Take();
}

}  // namespace cubind::linking
