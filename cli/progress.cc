#include "cli/progress.h"

#include <unistd.h>

#include <iostream>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace cubind::cli {

Progress::Progress(const std::string& activity) {
  if (isatty(STDERR_FILENO) == 0) return;
  thread_ = std::thread([this, activity] {
    int seconds = 0;
    while (!done_.WaitForNotificationWithTimeout(absl::Seconds(1))) {
      ShowStatusLine(absl::StrCat(activity, ", ", ++seconds, " s"));
    }
    if (seconds > 0) ShowStatusLine("");
  });
}

Progress::~Progress() {
  done_.Notify();
  if (thread_.joinable()) thread_.join();
}

void ShowStatusLine(const std::string& text) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << "\r\x1b[K" << Printable(text) << std::flush;
}

}  // namespace cubind::cli
