#include "client/agent/report_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/plain/coder.h"

namespace cubind::agent {
namespace {

// The bytes of the hidden file that stand for its two locks.
constexpr off_t kTurnByte = 0;
constexpr off_t kPartByte = 1;
// On some file systems a file's number is not the same twice.
constexpr int kMaxOpenings = 100;

struct ToolSum {
  std::string tool;
  CallCounts counts;
};

bool LockByte(const UniqueFd& file, off_t byte, int16_t type) {
  const struct flock lock { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };
  return TEMP_FAILURE_RETRY(fcntl(file.get(), F_OFD_SETLKW, &lock)) == 0;
}

nlohmann::ordered_json JsonOf(const CallCounts& counts) {
  return {{"hits", counts.hits},
          {"misses", counts.misses},
          {"passed_through", counts.passed_through},
          {"seconds_saved", static_cast<double>(counts.microseconds_saved) / 1e6}};
}

std::string ReportOf(const CountsByTool& tools) {
  CallCounts total;
  nlohmann::ordered_json each = nlohmann::ordered_json::object();
  for (const auto& [tool, counts] : tools) {
    total.Add(counts);
    each[tool] = JsonOf(counts);
  }
  nlohmann::ordered_json report = JsonOf(total);
  report["tools"] = each;
  return report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace

void CallCounts::Add(const CallCounts& more, int times) {
  hits += times * more.hits;
  misses += times * more.misses;
  passed_through += times * more.passed_through;
  microseconds_saved += times * more.microseconds_saved;
}

absl::Status ReportFile::Write(const CountsByTool& own) {
  std::error_code ignored;  // Writing reports what matters.
  const std::filesystem::file_status old = std::filesystem::status(path_, ignored);
  if (exists(old) && !is_regular_file(old)) {
    return absl::InvalidArgumentError(path_ + " is no regular file");
  }
  std::filesystem::create_directories(std::string(FolderOf(path_)), ignored);
  if (!TakeTurn()) return WriteFile(path_, ReportOf(own));
  absl::Status written = WriteFile(path_, ReportOf(AddToSum(own)));
  LockByte(sum_, kTurnByte, F_UNLCK);
  return written;
}

void ReportFile::Leave() {
  if (sum_.valid() && TakeTurn() && IsAlone()) unlink(sum_path_.c_str());
  sum_ = UniqueFd();
  has_part_ = false;
}

bool ReportFile::TakeTurn() {
  for (int attempt = 0; attempt < kMaxOpenings; ++attempt) {
    if (!sum_.valid()) {
      const std::string real = RealPath(path_).value_or(path_);
      sum_path_ = absl::StrCat(FolderOf(real), ".", FileNameOf(real), ".runs");
      sum_ = UniqueFd(open(sum_path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666));
      has_part_ = false;
    }
    struct stat held {};
    if (!LockByte(sum_, kTurnByte, F_WRLCK) || fstat(sum_.get(), &held) != 0) {
      if (errno == ESTALE && std::exchange(sum_, UniqueFd()).valid()) continue;
      return false;
    }
    // The last to leave may have removed it meanwhile.
    struct stat named {};
    if (lstat(sum_path_.c_str(), &named) == 0 && named.st_ino == held.st_ino) return true;
    sum_ = UniqueFd();
  }
  return false;
}

bool ReportFile::IsAlone() const {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = kPartByte, .l_len = 1
  };
  return fcntl(sum_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

CountsByTool ReportFile::AddToSum(const CountsByTool& own) {
  uint64_t name = 0;
  std::vector<ToolSum> stored;
  const bool goes_on = has_part_ || !IsAlone();
  if (!goes_on || !DecodeFields(ReadFile(sum_path_).value_or(""), name, stored)) {
    name = uint64_t{std::random_device()()} << 32 | std::random_device()();
    stored.clear();
  }
  has_part_ = LockByte(sum_, kPartByte, F_RDLCK);
  if (std::exchange(sum_name_, name) != name) added_.clear();

  CountsByTool sum;
  for (const auto& [tool, counts] : stored) sum[tool].Add(counts);
  for (const auto& [tool, counts] : own) sum[tool].Add(counts);
  for (const auto& [tool, counts] : std::exchange(added_, own)) sum[tool].Add(counts, -1);
  stored.clear();
  for (const auto& [tool, counts] : sum) stored.push_back({tool, counts});
  const std::string bytes = EncodeFields(name, stored);
  // A sum that is cut short is started anew, and each run adds its part again.
  if (pwrite(sum_.get(), bytes.data(), bytes.size(), 0) != std::ssize(bytes) ||
      ftruncate(sum_.get(), std::ssize(bytes)) != 0) {
    sum_name_ = 0;
  }
  return sum;
}

}  // namespace cubind::agent
