#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace cubind {

// Says something that the user should know, though the call goes on. It goes to standard error,
// once in the life of the process. Thread-safe.
void Tell(absl::string_view notice);

// Marks a failure that will come with every call until the user mends a setting. A caller who goes
// on without the service should Tell of it.
absl::Status AsFaultOfSetting(absl::Status status);
bool IsFaultOfSetting(const absl::Status& status);

// For a process that has no standard error. While one exists, notices wait in it instead.
class PendingNotices {
 public:
  PendingNotices();
  PendingNotices(const PendingNotices&) = delete;
  ~PendingNotices();

  // The lines that have come since the last call, each with its newline.
  static std::string Take();
};

}  // namespace cubind
