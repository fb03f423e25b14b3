#include "client/dropin/helper/summary.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace cubind::dropin {
namespace {

// A reason can quote the server, and so be different each time.
constexpr size_t kMaxReasons = 12;

std::string Counted(int count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

void Summary::CountHit(double seconds_saved) {
  const absl::MutexLock lock(&mutex_);
  ++hits_;
  seconds_saved_ += seconds_saved;
}

void Summary::CountBuild(bool is_link) {
  const absl::MutexLock lock(&mutex_);
  ++(is_link ? links_ : compiles_);
}

void Summary::CountPassed(absl::string_view message) {
  const std::string reason(message.substr(0, message.find_first_of(";\n")));
  const absl::MutexLock lock(&mutex_);
  ++passed_[passed_.size() < kMaxReasons || passed_.contains(reason) ? reason : "other reasons"];
}

void Summary::CountComparison(absl::string_view name, bool is_same) {
  const absl::MutexLock lock(&mutex_);
  ++compared_;
  if (is_same) return;
  ++differences_;
  Print(absl::StrCat("the code served for ", name,
                     " differs from what the program's own library makes, which is used instead"));
}

void Summary::CountUncomparedLtoIr() {
  const absl::MutexLock lock(&mutex_);
  ++uncompared_;
}

void Summary::Finish() {
  const absl::MutexLock lock(&mutex_);
  Print(Line());
  output_ = UniqueFd();
}

std::string Summary::Line() const {
  if (hits_ + compiles_ + links_ == 0 && passed_.empty()) {
    return "caught nothing: the program ran no NVRTC compile and no nvJitLink link, found them in "
           "its own cache, or has these libraries linked in statically";
  }
  int passed = 0;
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : passed_) {
    passed += count;
    reasons.push_back(absl::StrCat(reason, ": ", count));
  }
  std::string line = absl::StrCat(Counted(hits_, "hit"), ", ", Counted(compiles_, "compile"), ", ",
                                  Counted(links_, "link"), ", ", passed, " passed through");
  if (passed > 0) absl::StrAppend(&line, " (", absl::StrJoin(reasons, "; "), ")");
  absl::StrAppendFormat(&line, ", %.1f s saved", seconds_saved_);
  if (compared_ + uncompared_ > 0) {
    absl::StrAppend(&line, "; ", compared_, " verified, ", Counted(differences_, "difference"));
  }
  if (uncompared_ > 0) {
    absl::StrAppend(&line, " (", uncompared_, " LTO-IR verified only as far as linked)");
  }
  return line;
}

void Summary::Print(absl::string_view line) {
  if (output_.valid()) WriteAll(output_.get(), absl::StrCat("cubind: ", Printable(line), "\n"));
}

}  // namespace cubind::dropin
