#include "client/agent/report.h"

#include <unistd.h>

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/os/thread.h"

namespace cubind::agent {
namespace {

constexpr absl::Duration kWriteInterval = absl::Milliseconds(200);
// Below the time for which a program waits at the SummaryGate.
constexpr absl::Duration kSettlePatience = absl::Seconds(2);

std::string WithPlaceholdersFilled(const std::string& path, pid_t program) {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return absl::StrReplaceAll(path, {{"{host}", host}, {"{pid}", absl::StrCat(program)}});
}

}  // namespace

Report::Report(const std::string& path, pid_t program, bool spares_earlier, Complain complain) {
  const absl::Status started = StartDetachedThread(
      [=, this] { KeepWriting(WithPlaceholdersFilled(path, program), spares_earlier, complain); });
  has_thread_ = started.ok();
  if (!has_thread_) complain(started);
}

void Report::Count(const Tally& tally) {
  const absl::MutexLock lock(&mutex_);
  CallCounts& counts = counts_[tally.tool];
  if (tally.is_hit()) {
    counts.Add({.hits = 1, .microseconds_saved = std::llround(tally.seconds_saved * 1e6)});
  } else {
    ++(tally.is_passed() ? counts.passed_through : counts.misses);
  }
  has_news_ = true;
}

void Report::Settle() {
  const absl::MutexLock lock(&mutex_);
  const uint64_t number = ++settlings_asked_;
  const auto is_done = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return !has_thread_ || settlings_done_ >= number;
  };
  mutex_.AwaitWithTimeout(absl::Condition(&is_done), kSettlePatience);
}

void Report::KeepWriting(const std::string& path, bool spares_earlier, const Complain& complain) {
  const auto must_settle = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return settlings_done_ < settlings_asked_;
  };
  const auto has_work = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return has_news_ || must_settle();
  };
  ReportFile file(path);
  bool has_complained = false;
  for (bool is_due = !spares_earlier || access(path.c_str(), F_OK) != 0;;) {
    CountsByTool counts;
    uint64_t settlings = 0;
    bool leaves = false;
    {
      const absl::MutexLock lock(&mutex_);
      is_due |= std::exchange(has_news_, false);
      counts = counts_;
      settlings = settlings_asked_;
      leaves = must_settle();
    }
    const absl::Status written = is_due ? file.Write(counts) : absl::OkStatus();
    if (!written.ok() && !std::exchange(has_complained, true)) complain(written);
    is_due = !written.ok();
    if (leaves) file.Leave();

    const absl::MutexLock lock(&mutex_);
    settlings_done_ = settlings;
    mutex_.AwaitWithTimeout(absl::Condition(&must_settle), kWriteInterval);
    mutex_.Await(absl::Condition(&has_work));
  }
}

}  // namespace cubind::agent
