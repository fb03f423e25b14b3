#include "client/transport.h"

#include <unistd.h>

#include <atomic>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "base/os/file.h"
#include "base/status.h"
#include "client/grpc/grpc_transport.h"
#include "client/own_transport.h"

namespace cubind {
namespace {

constinit std::atomic<pid_t> process_that_opened = 0;
constinit std::atomic<pid_t> named_program = 0;

// Such as "node7:804 (python app.py)". Further arguments could be secrets.
std::string ClientName() {
  constexpr size_t kMaxCommand = 80;
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const pid_t process = named_program != 0 ? named_program.load() : getpid();
  const std::string line = ReadFile(absl::StrCat("/proc/", process, "/cmdline")).value_or("");
  const std::pair<absl::string_view, absl::string_view> words = absl::StrSplit(line, '\0');
  std::string command(FileNameOf(words.first));
  if (!words.second.empty() && words.second.front() != '-') {
    absl::StrAppend(&command, " ", FileNameOf(words.second));
  }
  return absl::CHexEscape(absl::StrCat(
      host, ":", process, command.empty() ? "" : " (" + command.substr(0, kMaxCommand) + ")"));
}

void NoteOpening() {
  process_that_opened = getpid();
  // Debian builds Abseil with this debugging aid on, and it takes a twentieth of a hit's time.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace

void NameClientAfter(pid_t program) { named_program = program; }

absl::StatusOr<std::unique_ptr<Transport>> Transport::Open(const Endpoint& endpoint,
                                                           const Settings& settings) {
  CUBIND_ASSIGN_OR_RETURN(const GrpcTransports* grpc, FindGrpcTransports());
  GrpcTransports::Opened transport = grpc->open(endpoint, settings, ClientName());
  if (transport.ok()) NoteOpening();
  return transport;
}

absl::StatusOr<std::unique_ptr<Transport>> Transport::OpenOwn(const Address& address,
                                                              std::string layers) {
  CUBIND_ASSIGN_OR_RETURN(SocketPath socket, Endpoint(address).ListeningSocket());
  NoteOpening();
  return MakeOwnTransport(address, std::move(socket), ClientName(), std::move(layers));
}

bool Transport::IsForkedChild() {
  const pid_t process = process_that_opened;
  return process != 0 && process != getpid();
}

}  // namespace cubind
