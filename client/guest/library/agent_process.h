#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/plain/files.h"

namespace cubind {

// A running cubind-agent, which holds gRPC so that the program need not. It is no child of the
// program, and ends when this object or the program does. Thread-safe.
class AgentProcess {
 public:
  // The process that was started last, if its environment and folders are still the program's.
  // Otherwise a new one. Throws kUnavailable if it cannot start.
  static std::shared_ptr<AgentProcess> Get(const std::vector<std::string>& library_folders);

  // Whether it still has the program's user and files. It does not after setuid or chroot.
  bool CanActForProgram() const { return standing_ == Standing(); }

  // Not valid if the process has ended.
  UniqueFd Connect() const;

 private:
  explicit AgentProcess(std::vector<std::string> environment);

  static std::string Standing();
  bool HasEnded() const;

  const std::vector<std::string> environment_;
  const std::string standing_ = Standing();
  const std::string working_directory_;
  UniqueFd control_;
};

// Of this process. One that has been deleted gives a path where nothing is.
std::string WorkingDirectory();

}  // namespace cubind
