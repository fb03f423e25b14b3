#include "client/dropin/helper/summary.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "client/dropin/launch.h"
#include "client/notices.h"

namespace cubind::dropin {
namespace {

// A reason can quote the server, and so be different each time.
constexpr size_t kMaxReasons = 12;

std::string Counted(int count, absl::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

uint64_t Microseconds(double seconds) {
  return seconds > 0 ? absl::ToInt64Microseconds(absl::Seconds(seconds)) : 0;
}

}  // namespace

void Summary::Count(const Tally& tally) {
  const double seconds = static_cast<double>(tally.microseconds_saved) / 1e6;
  switch (tally.kind) {
    case Tally::Kind::kHit:
      return CountHit(seconds);
    case Tally::Kind::kJoin:
      return CountJoin(seconds, tally.name);
    case Tally::Kind::kCompile:
    case Tally::Kind::kLink:
      return CountBuild(tally.kind == Tally::Kind::kLink, tally.name);
    case Tally::Kind::kPassed:
    case Tally::Kind::kPassedWithoutMiss:
      return CountPassed(tally.reason, tally.name, tally.kind == Tally::Kind::kPassed);
    case Tally::Kind::kEnd:
      return;
  }
}

void Summary::CountHit(double seconds_saved) {
  PassOn({.kind = Tally::Kind::kHit, .microseconds_saved = Microseconds(seconds_saved)});
  const absl::MutexLock lock(&mutex_);
  ++hits_;
  seconds_saved_ += seconds_saved;
}

void Summary::CountJoin(double seconds_saved, absl::string_view name) {
  PassOn({Tally::Kind::kJoin, std::string(name), "", Microseconds(seconds_saved)});
  const absl::MutexLock lock(&mutex_);
  ++hits_;
  seconds_saved_ += seconds_saved;
  NoteMiss("waited for", name);
}

void Summary::CountBuild(bool is_link, absl::string_view name) {
  PassOn({is_link ? Tally::Kind::kLink : Tally::Kind::kCompile, std::string(name)});
  const absl::MutexLock lock(&mutex_);
  NoteMiss(is_link ? "linked" : "compiled", name);
  ++(is_link ? links_ : compiles_);
}

void Summary::CountPassed(absl::string_view message, absl::string_view name, bool is_miss) {
  PassOn({is_miss ? Tally::Kind::kPassed : Tally::Kind::kPassedWithoutMiss, std::string(name),
          std::string(message)});
  const std::string reason(message.substr(0, message.find_first_of(";\n")));
  const absl::MutexLock lock(&mutex_);
  if (is_miss) NoteMiss("passed through", name, message.substr(0, message.find('\n')));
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

void Summary::CountUncomparedObject() {
  const absl::MutexLock lock(&mutex_);
  ++uncompared_objects_;
}

void Summary::Finish() {
  const absl::MutexLock lock(&mutex_);
  if (output_.valid()) WriteAll(output_.get(), PendingNotices::Take());
  Print(Line());
  output_ = UniqueFd();
}

void Summary::EndMisses() {
  const absl::MutexLock lock(&mutex_);
  if (misses_.valid()) WriteAll(misses_.get(), absl::StrCat(kSawAllLine, "\n"));
}

void Summary::PassOn(const Tally& tally) {
  TellRun(outer_run_, tally);
  const absl::MutexLock lock(&mutex_);
  if (std::exchange(has_seen_call_, true) || !misses_.valid()) return;
  WriteAll(misses_.get(), absl::StrCat(kSawCallLine, "\n"));
}

void Summary::NoteMiss(absl::string_view fate, absl::string_view name, absl::string_view why) {
  if (!misses_.valid()) return;
  std::string line = absl::StrCat(fate, " ", name.empty() ? "a program without a name" : name);
  if (!why.empty()) absl::StrAppend(&line, " (", why, ")");
  WriteAll(misses_.get(), Printable(line) + "\n");
}

std::string Summary::Line() const {
  if (hits_ + compiles_ + links_ == 0 && passed_.empty()) {
    return "caught nothing: the program compiled nothing with NVRTC, nvJitLink, nvcc, ptxas or "
           "Triton, found it in its own cache, or has these libraries linked in statically";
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
  if (uncompared_objects_ > 0) {
    absl::StrAppend(&line, "; ", uncompared_objects_,
                    " not verified, since the code varies with paths or from run to run");
  }
  return line;
}

void Summary::Print(absl::string_view line) {
  if (output_.valid()) WriteAll(output_.get(), absl::StrCat("cubind: ", Printable(line), "\n"));
}

}  // namespace cubind::dropin
