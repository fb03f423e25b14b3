#pragma once

#include <memory>
#include <string>
#include <vector>

namespace cubind {

// Owns one end of a socket pair.
class Socket {
 public:
  explicit Socket(int fd) : fd_(fd) {}
  Socket(const Socket&) = delete;
  ~Socket();

  int get() const { return fd_; }

 private:
  const int fd_;
};

// A running cubind-relay, which holds gRPC so that the program need not. It is no child of the
// program, and ends when this object or the program does. Thread-safe.
class RelayProcess {
 public:
  // The process that was started last, if its environment and folders are still the program's.
  // Otherwise a new one. Throws kUnavailable if it cannot start.
  static std::shared_ptr<RelayProcess> Get(const std::vector<std::string>& library_folders);

  // Whether it still has the program's user and files. It does not after setuid or chroot.
  bool CanActForProgram() const { return standing_ == Standing(); }

  // Null if the process has ended.
  std::unique_ptr<Socket> Connect() const;

 private:
  explicit RelayProcess(std::vector<std::string> environment);

  static std::string Standing();
  bool HasEnded() const;

  const std::vector<std::string> environment_;
  const std::string standing_ = Standing();
  const std::string working_directory_;
  std::unique_ptr<Socket> control_;
};

// Of this process. One that has been deleted gives a path where nothing is.
std::string WorkingDirectory();

}  // namespace cubind
