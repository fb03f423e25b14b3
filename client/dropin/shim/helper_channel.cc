#include "client/dropin/shim/helper_channel.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <ctime>

#include "base/plain/utc_offset.h"
#include "client/dropin/shim/this_run.h"

namespace cubind::dropin {
namespace {

// The helper sends kWorking twice a second, so this much silence means that it is stuck.
constexpr int kPatienceMs = 4000;
constexpr time_t kRestSeconds = 60;

// Variables that change what the compilers do. The workers do not see them.
constexpr std::string_view kCompilerVariables[] = {
    "NVRTC", "NVJITLINK_", "LIBNVVM_", "NV_NVVM_", "NVVM_IR_", "LLVM_OVERRIDE_PRODUCER"};

// A connection to the helper.
class HelperSocket {
 public:
  HelperSocket() : saved_errno_(errno) {
    // A thread cancelled in here would unwind through the program's C frames.
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    const std::optional<SocketAddress>& helper = ThisRun::Get().helper;
    if (!helper) return;
    socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    is_open_ = socket_ >= 0 && connect(socket_, helper->get(), helper->size) == 0 &&
               PeerOfSameUser(socket_).has_value();
  }

  ~HelperSocket() {
    if (socket_ >= 0) close(socket_);
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = saved_errno_;
  }

  HelperSocket(const HelperSocket&) = delete;
  HelperSocket& operator=(const HelperSocket&) = delete;

  bool is_open() const { return is_open_; }
  int get() const { return socket_; }

 private:
  int saved_errno_;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
  int socket_ = -1;
  bool is_open_ = false;
};

time_t Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec;
}

// Until when a helper that fell silent is left alone.
constinit std::atomic<time_t> resting_until = 0;

std::optional<Reply> Exchange(const Request& request) {
  if (Now() < resting_until) return std::nullopt;
  const HelperSocket channel;
  if (!channel.is_open()) return std::nullopt;
  const time_t start = Now();
  if (SendFrame(channel.get(), Encode(request), kPatienceMs)) {
    while (const std::optional<std::string> frame = ReceiveFrame(channel.get(), kPatienceMs)) {
      std::optional<Reply> reply = DecodeReply(*frame);
      if (!reply || reply->kind != Reply::Kind::kWorking) return reply;
      if (!reply->log.empty()) dprintf(STDERR_FILENO, "%s", reply->log.c_str());
    }
  }
  if (Now() - start >= kPatienceMs / 1000) resting_until = Now() + kRestSeconds;
  return std::nullopt;
}

// The name of a variable that rules the service out, or "".
std::string_view CompilerVariable() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    for (const std::string_view prefix : kCompilerVariables) {
      if (variable.starts_with(prefix)) return variable.substr(0, variable.find('='));
    }
  }
  return {};
}

}  // namespace

Reply AskHelper(Request request, const Library& library) {
  std::string obstacle;
  const std::optional<std::string> path = library.PathOnDisk();
  std::string directory(PATH_MAX, '\0');
  if (const std::string_view variable = CompilerVariable(); !variable.empty()) {
    obstacle = std::string(variable) + " is set";
  } else if (!path) {
    obstacle = "library replaced since it was loaded";
  } else if (getcwd(directory.data(), directory.size()) == nullptr) {
    obstacle = "no working directory";
  }
  if (!obstacle.empty()) {
    ReportPassed(obstacle);
    return {};
  }
  request.library = *path;
  request.file_system = FileSystemView();
  request.working_directory = directory.substr(0, directory.find('\0'));
  request.utc_offset_seconds = static_cast<uint32_t>(UtcOffset());
  return Exchange(request).value_or(Reply());
}

void ReportPassed(std::string_view reason) {
  if (ThisRun::Get().summary_process == 0) return;
  Exchange({.kind = Request::Kind::kPassed, .text = std::string(reason)});
}

bool IsSameCode(const std::string& name, const std::string& served, const std::string& real,
                std::vector<std::string> receipts) {
  const std::optional<Reply> reply = Exchange({.kind = Request::Kind::kCompare,
                                               .name = name,
                                               .items = {{.data = served}, {.data = real}},
                                               .receipts = std::move(receipts)});
  return reply && reply->kind == Reply::Kind::kServed;
}

}  // namespace cubind::dropin
