#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/wire/settings.h"
#include "cubind/v1/cubind.pb.h"
#include "tests/support/process.h"
#include "tests/support/temp_folder.h"

namespace cubind::test {

// The `cubind` command of this build.
std::string CubindProgram();
// The CUDA toolkit under test: CUBIND_TEST_TOOLKIT, or else that of this build. And a CUDA 12 one
// beside it, or "" if there is none.
std::string Toolkit();
std::string Cuda12Toolkit();

// A real `cubind serve`. Unless `flags` say otherwise, it has two workers, Toolkit(), and a
// cache folder of its own.
class TestDaemon {
 public:
  // Returns once it is ready. Throws, with its log, if it ends first.
  explicit TestDaemon(Words flags = {}, Variables environment = {});

  // Starts it again, after Stop or Kill.
  void Start();
  // SIGTERM. Returns how it ended.
  Finished Stop();
  void Kill();

  // Its private socket.
  std::string address() const;
  // The address of its last --listen, with the port that it got.
  std::string network_address() const;
  Settings settings() const { return {.server = address()}; }
  const std::string& cache_folder() const { return cache_folder_; }
  Process& process() { return *process_; }
  pid_t id() const { return process_->id(); }

  v1::Stats stats() const;
  std::vector<pid_t> workers() const;
  // Waits until it has that many workers, and all of them wait for a job.
  std::vector<pid_t> AwaitSpares(size_t count) const;
  // `cubind WORDS...` with this daemon as its server.
  Command Client(Words words, std::string folder = "") const;

 private:
  TempFolder folder_;
  std::string cache_folder_;
  Command command_;
  std::unique_ptr<Process> process_;
};

// A cache folder for a daemon that starts on demand, which is stopped with this object.
class OwnDaemon {
 public:
  // `environment` goes to every client, and so to the daemon.
  explicit OwnDaemon(Variables environment = {});
  ~OwnDaemon();

  const Variables& environment() const { return environment_; }
  const std::string& cache_folder() const { return environment_.at("CUBIND_CACHE_DIR"); }
  // Sets the variables in this process, for a client that runs in it.
  void Export() const;

  // These throw unless it is running.
  v1::Stats stats() const;
  pid_t id() const;
  Command Client(Words words, std::string folder = "") const;

 private:
  TempFolder folder_;
  Variables environment_;
};

}  // namespace cubind::test
