#include "cache/pack/build_times.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "base/os/pack_times_path.h"
#include "cache/pack/pack_format.h"

namespace cubind {
namespace {

constexpr absl::string_view kTimesMagic = "cubind build times 1\n";
constexpr uint64_t kMaxTimesSize = uint64_t{256} << 20;
constexpr double kLongestBuildSeconds = 1e6;

uint64_t StartOf(const Digest& key) {
  uint64_t start = 0;
  std::memcpy(&start, key.view().data(), sizeof start);
  return start;
}

}  // namespace

BuildTimes BuildTimes::Beside(const std::string& pack_path) {
  const std::string path = PathOfTimes(pack_path);
  BuildTimes times;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return times;
  const std::string bytes = ReadFile(path, kMaxTimesSize).value_or("");
  absl::string_view rows = bytes;
  if (!absl::ConsumePrefix(&rows, kTimesMagic)) return times;
  times.rows_.resize(rows.size() / sizeof(Row));
  rows.copy(reinterpret_cast<char*>(times.rows_.data()), times.rows_.size() * sizeof(Row));
  return times;
}

void BuildTimes::Add(const Digest& key, double seconds) {
  if (seconds > 0) rows_.push_back({StartOf(key), seconds});
}

std::string BuildTimes::Finish() {
  std::ranges::sort(rows_, {}, &Row::key_start);
  return absl::StrCat(kTimesMagic, pack::BytesOf(rows_.data(), rows_.size()));
}

double BuildTimes::Of(const Digest& key) const {
  const auto row = std::ranges::lower_bound(rows_, StartOf(key), {}, &Row::key_start);
  if (row == rows_.end() || row->key_start != StartOf(key)) return 0;
  return row->seconds > 0 && row->seconds < kLongestBuildSeconds ? row->seconds : 0;
}

}  // namespace cubind
