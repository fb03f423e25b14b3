#include "tests/support/process.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/os/spawn.h"
#include "base/plain/environment.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {
namespace {

UniqueFd MemoryFile(const std::string& content) {
  UniqueFd file(memfd_create("stream", MFD_CLOEXEC));
  if (!WriteAll(file.get(), content)) throw std::runtime_error("cannot make a file in memory");
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

Words EnvironmentFor(const Command& command) {
  Words variables = CurrentEnvironment();
  std::erase_if(variables, [&](const std::string& variable) {
    return absl::StartsWith(variable, "CUBIND_") ||
           command.environment.contains(variable.substr(0, variable.find('=')));
  });
  for (const auto& [name, value] : command.environment) {
    variables.push_back(absl::StrCat(name, "=", value));
  }
  return variables;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Finished& finished) {
  return stream << "exit code " << finished.code << "\nstandard output:\n"
                << finished.out << "\nstandard error:\n"
                << finished.err;
}

Process::Process(const Command& command) : out_(MemoryFile("")), err_(MemoryFile("")) {
  const UniqueFd input = MemoryFile(command.input);
  const std::string& name = command.words.at(0);
  const absl::StatusOr<pid_t> id =
      Spawn({.program = absl::StrContains(name, '/') ? name : FindProgram(name),
             .arguments = command.words,
             .environment = EnvironmentFor(command),
             .input = input.get(),
             .output = out_.get(),
             .error = err_.get(),
             .working_directory = command.folder});
  if (!id.ok()) throw std::runtime_error(absl::StrCat(name, ": ", id.status().message()));
  id_ = *id;
}

Process::~Process() {
  Signal(SIGKILL);
  Reap(0);
}

bool Process::IsRunning() {
  Reap(WNOHANG);
  return !code_;
}

void Process::Signal(int signal) {
  if (!IsRunning()) return;
  if (signal == SIGSTOP) {
    Suspend(id_);
  } else {
    kill(id_, signal);
  }
}

Finished Process::Wait() {
  Reap(0);
  return {code_.value_or(-1), out(), err()};
}

std::string Process::out() const { return Contents(PathOfDescriptor(out_.get())); }

std::string Process::err() const { return Contents(PathOfDescriptor(err_.get())); }

void Process::Reap(int flags) {
  int status = 0;
  if (code_ || TEMP_FAILURE_RETRY(waitpid(id_, &status, flags)) != id_) return;
  code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Finished Execute(const Command& command) { return Process(command).Wait(); }

std::string FindProgram(const std::string& name) {
  const std::string folders = Environment("PATH") + ":/usr/sbin:/sbin";
  for (absl::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(folder, "/", name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

std::vector<pid_t> ChildrenOf(pid_t process) {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string stat = ReadFile(entry.path() / "stat").value_or("");
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent && parent == process) children.push_back(std::stoi(stat));
  }
  return children;
}

void Suspend(pid_t process) {
  kill(process, SIGSTOP);
  const auto is_still = [](const std::filesystem::directory_entry& thread) {
    const char state = ProcessState(std::stoi(thread.path().filename()));
    return state == 'T' || state == 'Z' || state == '\0';
  };
  const std::string threads = absl::StrCat("/proc/", process, "/task");
  if (!Eventually([&] {
        return std::ranges::all_of(std::filesystem::directory_iterator(threads), is_still);
      })) {
    throw std::runtime_error("a process does not stop");
  }
}

bool Eventually(const std::function<bool()>& condition, absl::Duration limit) {
  const absl::Time deadline = absl::Now() + limit;
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return true;
}

}  // namespace cubind::test
