#include "tests/support/daemon.h"

#include <signal.h>

#include <algorithm>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/cuda/toolchain_layout.h"
#include "base/os/cache_folder.h"
#include "base/os/install_paths.h"
#include "base/plain/environment.h"
#include "client/service/connection.h"

namespace cubind::test {
namespace {

template <typename T>
T ValueOrThrow(absl::StatusOr<T> value) {
  if (!value.ok()) throw std::runtime_error(value.status().ToString());
  return *std::move(value);
}

Connection ConnectionTo(const std::string& cache_folder) {
  return Connection({.server = "unix:" + PrivateSocketOf(cache_folder)});
}

Words Cubind(Words words) {
  words.insert(words.begin(), CubindProgram());
  return words;
}

}  // namespace

std::string CubindProgram() { return ValueOrThrow(FindInstalledFile("bin/cubind")); }
std::string Toolkit() {
  if (std::string chosen = Environment("CUBIND_TEST_TOOLKIT"); !chosen.empty()) return chosen;
  // A benchmark may have been carried to another machine.
  return RealPath(CUBIND_TOOLKIT) ? CUBIND_TOOLKIT : ValueOrThrow(DefaultToolchainFolder());
}
std::string Cuda12Toolkit() { return CUBIND_CUDA12; }

TestDaemon::TestDaemon(Words flags, Variables environment) {
  const auto value_of = [&](const std::string& flag, const std::string& usual) {
    const auto given = std::ranges::find(flags, flag);
    if (given != flags.end()) return *(given + 1);
    flags.insert(flags.end(), {flag, usual});
    return usual;
  };
  cache_folder_ = value_of("--cache-dir", folder_ / "cache");
  value_of("--workers", "2");
  value_of("--toolchain", Toolkit());
  flags.insert(flags.begin(), "serve");
  command_ = {Cubind(std::move(flags)), std::move(environment)};
  Start();
}

void TestDaemon::Start() {
  process_ = std::make_unique<Process>(command_);
  const auto is_ready = [&] { return absl::StrContains(process_->err(), " is ready"); };
  Eventually([&] { return is_ready() || !process_->IsRunning(); });
  if (!is_ready()) throw std::runtime_error("the daemon did not start:\n" + process_->err());
}

Finished TestDaemon::Stop() {
  process_->Signal(SIGTERM);
  return process_->Wait();
}

void TestDaemon::Kill() {
  process_->Signal(SIGKILL);
  process_->Wait();
}

std::string TestDaemon::address() const { return "unix:" + PrivateSocketOf(cache_folder_); }

std::string TestDaemon::network_address() const {
  const std::string log = process_->err();
  const std::string phrase = "listening on ";
  const size_t start = log.rfind(phrase) + phrase.size();
  return log.substr(start, log.find('\n', start) - start);
}

v1::Stats TestDaemon::stats() const { return ValueOrThrow(ConnectionTo(cache_folder_).GetStats()); }

std::vector<pid_t> TestDaemon::workers() const {
  std::vector<pid_t> workers;
  for (const pid_t parent : ChildrenOf(process_->id())) {
    for (const pid_t worker : ChildrenOf(parent)) workers.push_back(worker);
  }
  return workers;
}

std::vector<pid_t> TestDaemon::AwaitSpares(size_t count) const {
  const auto waits = [](pid_t worker) {
    return absl::StrContains(ReadFile(absl::StrCat("/proc/", worker, "/stat")).value_or(""),
                             ") S ");
  };
  std::vector<pid_t> spares;
  const auto are_ready = [&] {
    spares = workers();
    return spares.size() == count && std::ranges::all_of(spares, waits);
  };
  if (!Eventually(are_ready)) throw std::runtime_error("the daemon made no spare workers");
  return spares;
}

Command TestDaemon::Client(Words words, std::string folder) const {
  return {Cubind(std::move(words)),
          {{"CUBIND_SERVER", address()}, {"CUBIND_CACHE_DIR", folder_ / "client"}},
          std::move(folder)};
}

OwnDaemon::OwnDaemon(Variables environment) : environment_(std::move(environment)) {
  environment_.insert({{"CUBIND_CACHE_DIR", folder_ / "cache"},
                       {"CUBIND_WORKERS", "2"},
                       {"CUBIND_TOOLCHAIN", Toolkit()},
                       {"CUBIND_IDLE_TIMEOUT", "5m"}});
}

OwnDaemon::~OwnDaemon() { Execute(Client({"stop"})); }

void OwnDaemon::Export() const {
  unsetenv("CUBIND_SERVER");
  for (const auto& [name, value] : environment_) setenv(name.c_str(), value.c_str(), 1);
}

v1::Stats OwnDaemon::stats() const { return ValueOrThrow(ConnectionTo(cache_folder()).GetStats()); }

pid_t OwnDaemon::id() const {
  return static_cast<pid_t>(ValueOrThrow(ConnectionTo(cache_folder()).Describe()).process_id());
}

Command OwnDaemon::Client(Words words, std::string folder) const {
  return {Cubind(std::move(words)), environment_, std::move(folder)};
}

}  // namespace cubind::test
