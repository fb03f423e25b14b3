#include "client/agent/programs/preprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "base/os/spawn.h"
#include "base/plain/files.h"
#include "client/wire/run.h"

namespace cubind::agent {

std::string Preprocess(const ToolCall& call, const ToolCommand& command) {
  constexpr int kPatienceMs = 5000;
  constexpr size_t kMaxSize = size_t{256} << 20;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return "";
  const UniqueFd output(ends[0]);
  SpawnRequest request{.program = call.program,
                       .arguments = {call.arguments.front(), "-E"},
                       .environment = call.environment,
                       .output = ends[1],
                       .working_directory = call.working_directory};
  request.arguments.insert(request.arguments.end(), command.words_to_preprocess.begin(),
                           command.words_to_preprocess.end());
  request.environment.push_back(std::string(kRealToolVariable) + "=1");
  const absl::StatusOr<pid_t> process = Spawn(request);
  close(ends[1]);
  if (!process.ok()) return "";

  std::string text;
  char piece[1 << 16];
  ssize_t size = -1;
  pollfd waiting{output.get(), POLLIN, 0};
  while (text.size() < kMaxSize && poll(&waiting, 1, kPatienceMs) > 0 &&
         (size = read(output.get(), piece, sizeof piece)) > 0) {
    text.append(piece, size);
  }
  if (size != 0) kill(-*process, SIGKILL);
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(*process, &status, 0));
  return size == 0 && status == 0 ? text : "";
}

}  // namespace cubind::agent
