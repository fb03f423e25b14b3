#include "cache/bucket/courier_process.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "absl/time/clock.h"
#include "base/plain/coder.h"
#include "base/plain/frame_socket.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kMaxIdleLines = 32;

absl::StatusOr<std::array<UniqueFd, 2>> NewSocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return ErrnoStatus(absl::StatusCode::kUnavailable, "cannot open a socket");
  }
  return std::array{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

bool HasHungUp(const UniqueFd& socket) {
  pollfd hang_up{.fd = socket.get(), .events = POLLRDHUP};
  return poll(&hang_up, 1, 0) > 0;
}

}  // namespace

CourierProcess::~CourierProcess() {
  const absl::MutexLock lock(&mutex_);
  End();
}

absl::StatusOr<CourierProcess::Answer> CourierProcess::Ask(const std::string& request,
                                                           absl::Duration patience) {
  CUBIND_ASSIGN_OR_RETURN(UniqueFd line, TakeLine());
  const int patience_ms = static_cast<int>(absl::ToInt64Milliseconds(patience));
  Answer answer{.first_sign = absl::InfiniteFuture()};
  std::optional<std::string> frame;
  if (SendFrame(line.get(), request, patience_ms)) {
    do {
      frame = ReceiveFrame(line.get(), patience_ms);
      answer.first_sign = std::min(answer.first_sign, absl::Now());
    } while (frame && frame->empty());
  }
  if (!frame && !HasHungUp(line)) return absl::DeadlineExceededError("it does not answer");
  if (!frame || !DecodeFields(*frame, answer.reply)) {
    return absl::UnavailableError(command_.program + " has ended");
  }
  const absl::MutexLock lock(&mutex_);
  if (idle_.size() < kMaxIdleLines) idle_.push_back(std::move(line));
  return answer;
}

absl::StatusOr<UniqueFd> CourierProcess::TakeLine() {
  const absl::MutexLock lock(&mutex_);
  if (process_ == 0 || HasHungUp(control_)) CUBIND_RETURN_IF_ERROR(Start());
  if (!idle_.empty()) {
    UniqueFd line = std::move(idle_.back());
    idle_.pop_back();
    return line;
  }
  CUBIND_ASSIGN_OR_RETURN(auto ends, NewSocketPair());
  char byte = 0;
  iovec part{&byte, 1};
  if (SendWithDescriptor(control_.get(), {&part, 1}, ends[1].get(), MSG_DONTWAIT) != 1) {
    return absl::UnavailableError(command_.program + " has ended");
  }
  return std::move(ends[0]);
}

absl::Status CourierProcess::Start() {
  End();
  CUBIND_ASSIGN_OR_RETURN(auto ends, NewSocketPair());
  SpawnRequest command = command_;
  command.input = ends[1].get();
  CUBIND_ASSIGN_OR_RETURN(process_, Spawn(command));
  control_ = std::move(ends[0]);
  return absl::OkStatus();
}

void CourierProcess::End() {
  idle_.clear();
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(process_, nullptr, 0));
  process_ = 0;
}

}  // namespace cubind
