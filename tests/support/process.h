#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/os/file.h"

namespace cubind::test {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

struct Command {
  // The first is searched on PATH unless it has a '/'.
  Words words;
  // Beside this process's own, of which it gets none that starts with CUBIND_.
  Variables environment;
  std::string folder;
  std::string input;
};

struct Finished {
  // 128 plus the signal, if one ended it.
  int code = 0;
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Finished& finished);

// A child process, which is killed if it outlives this object.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  bool IsRunning();
  // With SIGSTOP, this is Suspend.
  void Signal(int signal);
  Finished Wait();
  // What it has written so far.
  std::string out() const;
  std::string err() const;

 private:
  void Reap(int flags);

  UniqueFd out_;
  UniqueFd err_;
  pid_t id_ = 0;
  std::optional<int> code_;
};

Finished Execute(const Command& command);

// The path of a program on PATH, or "".
std::string FindProgram(const std::string& name);

std::vector<pid_t> ChildrenOf(pid_t process);

// Sends SIGSTOP and waits until every thread has stopped. They run on for a while after `kill`.
void Suspend(pid_t process);

// Waits for a condition. The time limit only ends a test that has failed.
bool Eventually(const std::function<bool()>& condition, absl::Duration limit = absl::Minutes(2));

}  // namespace cubind::test
