#include "client/dropin/summary_gate.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>

namespace cubind::dropin {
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
  const int file = open(PathOf(run).data(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return;
  if (write(file, &closed, sizeof closed) != sizeof closed) Remove(run);
  close(file);
}

SummaryGate SummaryGate::Map(std::string_view run) {
  SummaryGate gate;
  const int file = open(PathOf(run).data(), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (file < 0) return gate;
  void* page = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (page != MAP_FAILED) gate.word_ = static_cast<std::atomic<State>*>(page);
  return gate;
}

void SummaryGate::Remove(std::string_view run) { unlink(PathOf(run).data()); }

void SummaryGate::Await(int patience_seconds) const {
  State closed = State::kClosed;
  if (word_ == nullptr || !word_->compare_exchange_strong(closed, State::kAwaited)) return;
  const time_t deadline = CoarseSeconds() + patience_seconds;
  while (is_closed() && CoarseSeconds() <= deadline) __builtin_ia32_pause();
}

void SummaryGate::Open() const {
  if (word_ != nullptr) *word_ = State::kOpen;
}

}  // namespace cubind::dropin
