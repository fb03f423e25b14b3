#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/digest.h"
#include "cache/bucket/courier_process.h"
#include "cache/bucket/wait_credit.h"

namespace cubind {

// Makes requests to a bucket, and repeats those that may succeed then. Once the bucket is down or
// has held programs up for too long, calls fail at once, until a thread in the background finds it
// well again. Thread-safe.
class BucketClient {
 public:
  // Whether a program waits for a call. One that nobody waits for may take longer, and goes on when
  // the bucket is only slow.
  enum class Urgency { kAwaited, kBackground };

  // `url` is for messages. `prefix` is empty or ends with a slash.
  BucketClient(std::string url, std::string prefix, SpawnRequest courier);
  ~BucketClient();

  // `kind` is a table's letter, or another.
  std::string KeyOf(char kind, const Digest& key) const;

  // Fails with NOT_FOUND, with ABORTED if the condition does not hold, with UNIMPLEMENTED if the
  // store knows no conditions, with PERMISSION_DENIED for a write that the credentials may not
  // make, and else with UNAVAILABLE. A write may be made twice.
  absl::StatusOr<ObjectReply> Run(const ObjectRequest& request, Urgency urgency);

  // Why the bucket is not being used, if so.
  absl::Status health() const;
  // That, or what has gone wrong of late. Each cause has one text.
  absl::Status complaint() const;
  uint64_t failures() const { return failures_; }

 private:
  struct Delay {
    // Until the store was seen to work on the last attempt.
    absl::Duration time;
    bool was_repeated = false;
    std::string cause = "it answers too slowly";
  };

  absl::StatusOr<ObjectReply> Attempt(const ObjectRequest& request, Urgency urgency, Delay& delay);
  absl::StatusOr<ObjectReply> Interpret(const ObjectRequest& request,
                                        absl::StatusOr<ObjectReply> reply)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status GiveUp(absl::string_view cause, bool is_only_slow = false)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Remark(absl::string_view text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Probe();

  const std::string url_;
  const std::string prefix_;
  CourierProcess courier_;
  std::atomic<uint64_t> failures_ = 0;

  mutable absl::Mutex mutex_;
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
  bool is_only_slow_ ABSL_GUARDED_BY(mutex_) = false;
  WaitCredit credit_ ABSL_GUARDED_BY(mutex_);
  absl::Status remark_ ABSL_GUARDED_BY(mutex_);
  absl::Time remark_time_ ABSL_GUARDED_BY(mutex_);
  bool has_read_ ABSL_GUARDED_BY(mutex_) = false;
  bool was_denied_reading_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Time read_only_until_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread prober_;
};

}  // namespace cubind
