#include "server/caller/mailbox.h"

#include "base/status.h"

namespace cubind {

absl::Status Mailbox::Run(std::function<absl::Status()> errand, absl::Duration patience) {
  const auto pending = std::make_shared<Errand>(Errand{std::move(errand)});
  const absl::MutexLock lock(&mutex_);
  if (!is_closed_) errands_.push_back(pending);
  uint64_t progress = progress_;
  const auto has_news = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return pending->is_done || is_closed_ || progress != progress_;
  };
  while (mutex_.AwaitWithTimeout(absl::Condition(&has_news), patience) && !is_closed_) {
    if (pending->is_done) return absl::OkStatus();
    progress = progress_;
  }
  return absl::CancelledError("the client stopped answering questions about its files");
}

void Mailbox::Wake() {
  const absl::MutexLock lock(&mutex_);
  is_woken_ = true;
}

absl::Status Mailbox::Serve(absl::Duration timeout) {
  const auto has_work = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return is_woken_ || !errands_.empty();
  };
  std::shared_ptr<Errand> errand;
  {
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&has_work), timeout);
    is_woken_ = false;
    if (errands_.empty()) return absl::OkStatus();
    errand = std::move(errands_.front());
    errands_.pop_front();
  }
  CUBIND_RETURN_IF_ERROR(errand->run());
  const absl::MutexLock lock(&mutex_);
  errand->is_done = true;
  ++progress_;
  return absl::OkStatus();
}

void Mailbox::NoteProgress() {
  const absl::MutexLock lock(&mutex_);
  ++progress_;
}

void Mailbox::Close() {
  const absl::MutexLock lock(&mutex_);
  is_closed_ = true;
  errands_.clear();
}

}  // namespace cubind
