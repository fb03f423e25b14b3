#pragma once

#include <string>
#include <thread>

#include "absl/synchronization/notification.h"

namespace cubind::cli {

// While it exists, a terminal shows that work goes on, once that has taken a second.
class Progress {
 public:
  explicit Progress(const std::string& activity);
  ~Progress();

 private:
  absl::Notification done_;
  std::thread thread_;
};

// Rewrites the terminal's last line. Does nothing unless standard error is a terminal.
void ShowStatusLine(const std::string& text);

}  // namespace cubind::cli
