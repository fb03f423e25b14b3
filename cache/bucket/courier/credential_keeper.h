#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>

#include "cache/bucket/courier/credential_sources.h"

namespace cubind::courier {

// Keeps credentials at hand, and renews them in the background before they end. Thread-safe. It
// lives as long as the process.
class CredentialKeeper {
 public:
  // `clock_error` is what to add to this host's clock, in seconds.
  CredentialKeeper(Http& http, const std::atomic<int64_t>& clock_error);

  // Waits briefly for the first. Throws Unusable if there are none.
  Credentials Get();
  // The store has refused them. They may have been withdrawn, or replaced in their file.
  void Doubt();

 private:
  [[noreturn]] void Keep();
  int64_t SecondsLeft(const Credentials& credentials) const;

  Http& http_;
  const std::atomic<int64_t>& clock_error_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Credentials credentials_;
  std::string failure_;
  bool is_doubted_ = false;
};

}  // namespace cubind::courier
