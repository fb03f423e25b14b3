#include "base/link/packed_start.h"

#include <gtest/gtest.h>
#include <lz4.h>
#include <zstd.h>

#include <random>

#include "base/plain/bytes.h"
#include "tests/support/temp_folder.h"

namespace cubind::linking {
namespace {

std::string Zstd(const std::string& data, int level) {
  std::string packed(ZSTD_compressBound(data.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), data.data(), data.size(), level));
  return packed;
}

std::string Lz4(const std::string& data) {
  std::string packed(LZ4_COMPRESSBOUND(data.size()), '\0');
  packed.resize(LZ4_compress_default(data.data(), packed.data(), static_cast<int>(data.size()),
                                     static_cast<int>(packed.size())));
  return packed;
}

// From noise to one repeated byte, so that each kind of block and table comes up.
std::string Sample(std::mt19937& random) {
  const size_t size = 1 + random() % (size_t{32} << random() % 11);
  const unsigned alphabet = 1U << random() % 9;
  const unsigned copy_odds = 2 + random() % 60;
  std::string data;
  while (data.size() < size) {
    data += static_cast<char>(std::min(random() % alphabet, random() % alphabet));
    if (random() % copy_odds != 0) continue;
    const size_t distance = 1 + random() % std::min<size_t>(data.size(), 1 << random() % 12);
    for (size_t n = random() % (4 << random() % 7); n > 0; --n) data += *(data.end() - distance);
  }
  return data;
}

TEST(PackedStart, IsWhatTheLibrariesPacked) {
  std::mt19937 random(1);
  std::vector<std::string> samples = {test::Contents("/proc/self/exe").substr(0, 300'000)};
  while (samples.size() < 1500) samples.push_back(Sample(random));
  for (const std::string& data : samples) {
    const std::string frame = Zstd(data, static_cast<int>(random() % 20) - 3);
    for (const size_t count : {18, 1000}) {
      ASSERT_EQ(StartOfLz4Block(Lz4(data), count), data.substr(0, count));
      const std::string start = StartOfZstdFrame(frame, count);
      ASSERT_GE(start.size(), std::min<size_t>(data.size(), 18));
      ASSERT_EQ(start, data.substr(0, start.size()));
    }
  }
}

TEST(PackedStart, DamageGivesAnErrorOrNoMoreThanWasAskedFor) {
  std::mt19937 random(2);
  int errors = 0;
  for (int i = 0; i < 1500; ++i) {
    const bool is_zstd = i % 4 != 0;
    const std::string data = Sample(random).substr(0, 2000);
    std::string packed = is_zstd ? Zstd(data, 3) : Lz4(data);
    for (int flips = 0; flips < 3; ++flips) {
      packed[random() % packed.size()] = static_cast<char>(random());
    }
    try {
      EXPECT_LE((is_zstd ? StartOfZstdFrame : StartOfLz4Block)(packed, 500).size(), 500U);
    } catch (const UnreadableData&) {
      ++errors;
    }
  }
  EXPECT_GT(errors, 150);
}

}  // namespace
}  // namespace cubind::linking
