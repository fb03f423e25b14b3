#include "client/wire/summary_gate.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>

#include "base/plain/files.h"
#include "base/processor/processor.h"

namespace cubind {
namespace {

// It does not allocate, since a first malloc makes system calls.
std::array<char, NAME_MAX> PathOf(std::string_view run) {
  std::array<char, NAME_MAX> path{};
  const size_t length = std::string_view("/dev/shm/").copy(path.data(), path.size());
  run.copy(path.data() + length, path.size() - length - 1);
  return path;
}

// This clock is read without the kernel, whatever its clock source.
time_t CoarseSeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec;
}

}  // namespace

void SummaryGate::Create(std::string_view run) {
  const State closed = State::kClosed;
  rlimit size{};  // A write past this limit raises SIGXFSZ.
  if (getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur < sizeof closed) return;
  const UniqueFd file(open(PathOf(run).data(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file.valid() && write(file.get(), &closed, sizeof closed) != sizeof closed) Remove(run);
}

SummaryGate SummaryGate::Map(std::string_view run) {
  SummaryGate gate;
  const UniqueFd file(open(PathOf(run).data(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  if (!file.valid()) return gate;
  void* page = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (page != MAP_FAILED) gate.word_ = static_cast<std::atomic<State>*>(page);
  return gate;
}

void SummaryGate::Remove(std::string_view run) { unlink(PathOf(run).data()); }

void SummaryGate::Await(int patience_seconds) const {
  State closed = State::kClosed;
  if (word_ == nullptr || !word_->compare_exchange_strong(closed, State::kAwaited)) return;
  time_t deadline = CoarseSeconds() + patience_seconds;
  for (State seen = State::kAwaited; is_closed() && CoarseSeconds() <= deadline;) {
    if (const State now = *word_; now != seen) {
      seen = now;
      deadline = CoarseSeconds() + patience_seconds;
    }
    processor::Pause();
  }
}

void SummaryGate::Prolong() const {
  State state = word_ != nullptr ? word_->load() : State::kOpen;
  if (state < State::kAwaited) return;
  word_->compare_exchange_strong(state, State{static_cast<uint32_t>(state) + 1});
}

void SummaryGate::Open() const {
  if (word_ != nullptr) *word_ = State::kOpen;
}

}  // namespace cubind
