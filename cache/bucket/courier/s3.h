#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "cache/bucket/courier/credential_keeper.h"
#include "cache/bucket/courier/profile.h"
#include "cache/bucket/courier_messages.h"

namespace cubind::courier {

// Signs and sends the requests for one bucket's objects. It learns the bucket's region and the
// right time from the store's refusals. Thread-safe. It lives as long as the process.
class S3 {
 public:
  // Both throw Unusable.
  S3(const std::string& bucket, const Profile& profile);
  ObjectReply Perform(const ObjectRequest& request, const Http::Watch& watch);

 private:
  HttpResponse Send(const ObjectRequest& request, const BucketPlace& place, int64_t clock_error,
                    const Http::Watch& watch);
  BucketPlace place();

  std::mutex mutex_;
  BucketPlace place_;
  // What to add to this host's clock, in seconds.
  std::atomic<int64_t> clock_error_ = 0;
  Http http_;
  CredentialKeeper credentials_{http_, clock_error_};
};

}  // namespace cubind::courier
