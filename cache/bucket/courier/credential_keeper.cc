#include "cache/bucket/courier/credential_keeper.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

namespace cubind::courier {
namespace {

// Less than the daemon's patience, so that the user hears what is being waited for.
constexpr std::chrono::milliseconds kFirstWait{1'500};
constexpr int64_t kLongestUseSeconds = 900;
constexpr int64_t kLongestRetrySeconds = 30;

}  // namespace

CredentialKeeper::CredentialKeeper(Http& http, const std::atomic<int64_t>& clock_error)
    : http_(http), clock_error_(clock_error) {
  std::thread(&CredentialKeeper::Keep, this).detach();
}

Credentials CredentialKeeper::Get() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kFirstWait, [&] { return credentials_ || !failure_.empty(); })) {
    throw Unusable("has no credentials yet; their source, such as the instance's role, is silent");
  }
  // Whether they have ended is for the store to say, unless new ones could not be had either.
  if (credentials_ && (failure_.empty() || SecondsLeft(credentials_) > 0)) return credentials_;
  throw Unusable(failure_);
}

void CredentialKeeper::Doubt() {
  const std::scoped_lock lock(mutex_);
  is_doubted_ = true;
  changed_.notify_all();
}

int64_t CredentialKeeper::SecondsLeft(const Credentials& credentials) const {
  const uint64_t end = aws_credentials_get_expiration_timepoint_seconds(credentials.get());
  return static_cast<int64_t>(std::min<uint64_t>(end, INT64_MAX / 2)) - std::time(nullptr) -
         clock_error_;
}

void CredentialKeeper::Keep() {
  for (int64_t retry = 1;;) {
    Credentials fresh;
    std::string failure;
    try {
      fresh = FetchCredentials(http_);
    } catch (const Unusable& error) {
      failure = error.what();
    }
    std::unique_lock lock(mutex_);
    if (fresh) credentials_ = fresh;
    failure_ = failure;
    is_doubted_ = false;
    changed_.notify_all();

    const int64_t half_life = fresh ? std::min(SecondsLeft(fresh) / 2, kLongestUseSeconds) : 0;
    // A source that fails, or whose credentials are refused, is asked less and less often.
    changed_.wait_for(lock, std::chrono::seconds(retry), [] { return false; });
    const auto rest = std::chrono::seconds(half_life - retry);
    const bool is_in_trouble = changed_.wait_for(lock, rest, [&] { return is_doubted_; });
    retry = is_in_trouble || half_life <= 0 ? std::min(2 * retry, kLongestRetrySeconds) : 1;
  }
}

}  // namespace cubind::courier
