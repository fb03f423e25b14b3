#include "client/guest/runner/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "base/plain/files.h"
#include "client/guest/runner/child.h"

namespace cubind::runner {
namespace {

bool OpenPipe(int& ours, int& tools) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  ours = ends[0];
  tools = ends[1];
  return true;
}

// It passes bytes on as they are.
bool OpenTerminal(int& ours, int& tools) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  ours = posix_openpt(kFlags);
  char name[64];
  if (ours < 0 || unlockpt(ours) != 0 || ptsname_r(ours, name, sizeof name) != 0) return false;
  tools = open(name, kFlags);
  termios modes{};
  winsize size{};
  if (tools < 0 || tcgetattr(tools, &modes) != 0) return false;
  cfmakeraw(&modes);
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) ioctl(tools, TIOCSWINSZ, &size);
  return tcsetattr(tools, TCSANOW, &modes) == 0;
}

}  // namespace

int TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : -1;
}

std::optional<Streams> Streams::Open(bool is_shown) {
  Streams opened;
  opened.is_shown_ = is_shown;
  auto& [out, err] = opened.streams_;
  const auto open_err = TerminalWidth() >= 0 ? OpenTerminal : OpenPipe;
  if (OpenPipe(out.ours, out.tools) && open_err(err.ours, err.tools)) return opened;
  return std::nullopt;
}

bool Streams::Attach() const {
  return dup2(streams_[0].tools, STDOUT_FILENO) >= 0 && dup2(streams_[1].tools, STDERR_FILENO) >= 0;
}

void Streams::CloseToolsEnds() const {
  for (const Stream& stream : streams_) close(stream.tools);
}

void Streams::PumpUntil(int event, ToolOutputs& copy) {
  while (event >= 0 || streams_[0].ours >= 0 || streams_[1].ours >= 0) {
    pollfd events[] = {
        {streams_[0].ours, POLLIN, 0}, {streams_[1].ours, POLLIN, 0}, {event, POLLIN, 0}};
    if (poll(events, std::size(events), -1) < 0 && errno != EINTR) return;
    for (size_t i = 0; i < streams_.size(); ++i) {
      if (events[i].revents == 0) continue;
      char piece[1 << 16];
      const ssize_t count = read(streams_[i].ours, piece, sizeof piece);
      if (count > 0) {
        (i == 0 ? copy.out : copy.err).append(piece, count);
        if (is_shown_)
          WriteAll(i == 0 ? STDOUT_FILENO : STDERR_FILENO, std::string_view(piece, count));
      } else if (count == 0 || errno != EINTR) {
        close(std::exchange(streams_[i].ours, -1));
      }
    }
    if (events[2].revents != 0) return;
  }
}

void Streams::PumpInBackground() {
  if (fork() != 0) return;
  Detach({STDOUT_FILENO, STDERR_FILENO, streams_[0].ours, streams_[1].ours});
  ToolOutputs unused;
  PumpUntil(-1, unused);
  _exit(0);
}

}  // namespace cubind::runner
