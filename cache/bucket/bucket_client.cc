#include "cache/bucket/bucket_client.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/plain/coder.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr int kAwaitedAttempts = 4;
constexpr int kBackgroundAttempts = 7;
constexpr absl::Duration kFirstPause = absl::Milliseconds(20);
constexpr absl::Duration kBackgroundPatience = absl::Seconds(5);
// Hashing and sending on come before the first sign, and the store's writing after the last.
constexpr int64_t kSlowestBytesPerSecond = 20'000'000;
constexpr absl::Duration kReadOnlyPeriod = absl::Minutes(1);
// Long enough for the call that met a fault to end.
constexpr absl::Duration kRemarkLifetime = absl::Seconds(1);

bool IsThrottled(const ObjectReply& reply) {
  return reply.status == 429 || (reply.status >= 500 && reply.status != 501) ||
         reply.error == "RequestTimeout";
}

absl::Duration PauseAfter(int attempt) {
  std::random_device random;
  return kFirstPause * (1 << (attempt - 1)) * std::uniform_real_distribution(0.5, 1.5)(random);
}

std::string AnswerIn(const ObjectReply& reply) {
  return absl::StrCat("it answers ", reply.status, reply.error.empty() ? "" : " ", reply.error);
}

std::string CauseOfRefusal(const ObjectReply& reply) {
  const std::string& code = reply.error;
  if (IsThrottled(reply)) return "it throttles or fails requests; " + AnswerIn(reply);
  if (code == "NoSuchBucket") return "there is no such bucket";
  if (code == "RequestTimeTooSkewed") return "this host's clock is wrong";
  if (code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch" || code == "InvalidToken" ||
      code == "InvalidTokenId" || code == "ExpiredToken" || reply.status == 401) {
    return absl::StrCat("it refuses the credentials (", code, ")");
  }
  return AnswerIn(reply);
}

}  // namespace

BucketClient::BucketClient(std::string url, std::string prefix, SpawnRequest courier)
    : url_(std::move(url)),
      prefix_(std::move(prefix)),
      courier_(std::move(courier)),
      prober_(&BucketClient::Probe, this) {}

BucketClient::~BucketClient() {
  {
    const absl::MutexLock lock(&mutex_);
    is_closing_ = true;
  }
  prober_.join();
}

std::string BucketClient::KeyOf(char kind, const Digest& key) const {
  return absl::StrCat(prefix_, "bucket-1/", absl::string_view(&kind, 1), "/", key.Hex());
}

absl::StatusOr<ObjectReply> BucketClient::Run(const ObjectRequest& request, Urgency urgency) {
  const bool is_awaited = urgency == Urgency::kAwaited;
  const absl::Time start = absl::Now();
  {
    const absl::MutexLock lock(&mutex_);
    if (is_awaited || !is_only_slow_) CUBIND_RETURN_IF_ERROR(health_);
    if (request.method == "PUT" && start < read_only_until_) {
      return absl::PermissionDeniedError("the credentials may only read " + url_);
    }
  }
  Delay delay;
  absl::StatusOr<ObjectReply> reply = Attempt(request, urgency, delay);
  const absl::MutexLock lock(&mutex_);
  reply = Interpret(request, std::move(reply));
  const bool has_failed = absl::IsUnavailable(reply.status());
  if (has_failed) ++failures_;
  if (!is_awaited) return reply;
  if (delay.time < WaitCredit::kPrompt && !delay.was_repeated && !has_failed) {
    credit_.Earn();
    return reply;
  }
  credit_.Charge(start, start + delay.time);
  if (credit_.is_spent() && health_.ok()) GiveUp(delay.cause, /*is_only_slow=*/true).IgnoreError();
  return reply;
}

absl::StatusOr<ObjectReply> BucketClient::Attempt(const ObjectRequest& request, Urgency urgency,
                                                  Delay& delay) {
  const bool is_awaited = urgency == Urgency::kAwaited;
  const std::string bytes = EncodeFields(request);
  absl::Duration patience =
      kBackgroundPatience + absl::Seconds(request.body.size() / kSlowestBytesPerSecond);
  if (const absl::MutexLock lock(&mutex_); is_awaited) patience = credit_.patience();
  const absl::Time start = absl::Now();
  for (int attempt = 1;; ++attempt) {
    auto answer = courier_.Ask(bytes, patience);
    delay.time = (answer.ok() ? answer->first_sign : absl::Now()) - start;
    const bool is_throttled = answer.ok() && IsThrottled(answer->reply);
    if (is_throttled) delay.cause = CauseOfRefusal(answer->reply);
    // Its patience was short because of what had gone before.
    if (absl::IsDeadlineExceeded(answer.status()) && patience < WaitCredit().patience()) {
      return absl::DeadlineExceededError(delay.cause);
    }
    const bool may_pass = answer.ok()
                              ? is_throttled || answer->reply.status == ObjectReply::kNoAnswer
                              : !absl::IsDeadlineExceeded(answer.status());
    const absl::Duration pause = PauseAfter(attempt);
    if (!may_pass || attempt == (is_awaited ? kAwaitedAttempts : kBackgroundAttempts) ||
        delay.time + pause > patience / 2) {
      CUBIND_RETURN_IF_ERROR(answer.status());
      return std::move(answer->reply);
    }
    absl::SleepFor(pause);
    delay.was_repeated = true;
  }
}

absl::StatusOr<ObjectReply> BucketClient::Interpret(const ObjectRequest& request,
                                                    absl::StatusOr<ObjectReply> reply) {
  if (!reply.ok()) return GiveUp(reply.status().message());
  if (!reply->remark.empty()) Remark(reply->remark).IgnoreError();
  const int status = reply->status;
  const bool is_read = request.method == "GET";
  if (status < 200) return GiveUp(reply->error);
  if (IsThrottled(*reply)) return Remark(CauseOfRefusal(*reply));
  const bool is_absent = status == 404 && reply->error != "NoSuchBucket";
  has_read_ |= is_read && (status < 300 || is_absent);
  if (status < 300) return reply;
  if (is_absent) return absl::NotFoundError("");
  if (!request.condition.empty()) {
    if (status == 412 || status == 409) return absl::AbortedError("");
    if (status == 501 || status == 400) return absl::UnimplementedError("");
  }
  if (status == 403 && (reply->error == "AccessDenied" || reply->error.empty())) {
    // S3 says the same of an object that is not there, to those who may not list the bucket.
    was_denied_reading_ |= is_read;
    if (is_read) return absl::NotFoundError("");
    if (request.method == "PUT") read_only_until_ = absl::Now() + kReadOnlyPeriod;
    return absl::PermissionDeniedError("the credentials may only read " + url_);
  }
  // A bucket that is full, or an object that is archived, leaves the others to be read.
  if (!is_read || reply->error == "InvalidObjectState") return Remark(CauseOfRefusal(*reply));
  return GiveUp(CauseOfRefusal(*reply));
}

absl::Status BucketClient::GiveUp(absl::string_view cause, bool is_only_slow) {
  is_only_slow_ = is_only_slow;
  // The first cause stands for the whole outage.
  if (!health_.ok()) return health_;
  health_ = absl::UnavailableError(absl::StrCat("the bucket ", url_, ": ", cause));
  LogWarning(absl::StrCat(health_.message(), "; going on without it"));
  return health_;
}

absl::Status BucketClient::Remark(absl::string_view text) {
  const absl::Status remark = absl::UnavailableError(absl::StrCat("the bucket ", url_, ": ", text));
  if (std::exchange(remark_, remark) != remark) LogWarning(remark.message());
  remark_time_ = absl::Now();
  return remark;
}

absl::Status BucketClient::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

absl::Status BucketClient::complaint() const {
  const absl::MutexLock lock(&mutex_);
  CUBIND_RETURN_IF_ERROR(health_);
  if (was_denied_reading_ && !has_read_) {
    return absl::UnavailableError(
        absl::StrCat("the bucket ", url_,
                     " denies access; the credentials need s3:GetObject, and s3:ListBucket to be "
                     "told of a miss"));
  }
  const bool is_fresh = absl::AbsDuration(absl::Now() - remark_time_) < kRemarkLifetime;
  return is_fresh ? remark_ : absl::OkStatus();
}

// The first probe has the credentials and a connection ready for the first miss.
void BucketClient::Probe() {
  const ObjectRequest request{.method = "GET", .key = KeyOf('p', Digest())};
  const auto is_needed = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_closing_ || !health_.ok();
  };
  for (bool is_first = true;; is_first = false) {
    const absl::Time start = absl::Now();
    auto answer = courier_.Ask(EncodeFields(request), absl::Seconds(2));
    const bool is_prompt = absl::Now() - start < 2 * WaitCredit::kPrompt;
    const absl::MutexLock lock(&mutex_);
    if (answer.ok()) {
      const ObjectReply& reply = answer->reply;
      const bool is_miss = reply.status == 404
                               ? reply.error != "NoSuchBucket"
                               : reply.error == "AccessDenied" || reply.status == 200;
      if (is_miss && is_first) LogInfo("using the bucket " + url_);
      if (is_miss && is_prompt && !is_first) {
        health_ = absl::OkStatus();
        credit_.Renew();
        LogInfo("using the bucket " + url_ + " again");
      }
      if (!is_miss && is_first && !IsThrottled(reply)) Interpret(request, reply).IgnoreError();
    }
    mutex_.Await(absl::Condition(&is_needed));
    if (mutex_.AwaitWithTimeout(absl::Condition(&is_closing_), credit_.rest())) return;
  }
}

}  // namespace cubind
