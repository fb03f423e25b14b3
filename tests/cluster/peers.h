#pragma once

#include <memory>
#include <string>

#include "base/os/file.h"
#include "cache/valkey/valkey_connection.h"
#include "tests/support/daemon.h"

// What stands around the replicas in a cluster.

namespace cubind::test {

// A TCP socket on loopback that listens, and answers nobody unless it is made to.
struct LoopbackSocket {
  LoopbackSocket();
  UniqueFd fd;
  int port = 0;
};

// A port where nothing listens.
int FreePort();
UniqueFd ConnectTo(int port);

// A certificate authority, made with the openssl command.
class Authority {
 public:
  struct Issued {
    std::string cert;
    std::string key;
  };

  Authority();
  // The paths of its certificate, and of a new certificate and key for those names.
  std::string cert() const { return folder_ / "ca.pem"; }
  Issued Issue(const std::string& names = "DNS:localhost,IP:127.0.0.1");

 private:
  TempFolder folder_;
  int issued_ = 0;
};

// The distribution's valkey-server or redis-server.
class TestValkey {
 public:
  // With `tls`, that is all it speaks, and its clients need a certificate.
  explicit TestValkey(Words flags = {}, Authority* tls = nullptr);

  // Starts it again, empty, after Kill.
  void Start();
  void Kill();
  void Signal(int signal) { process_->Signal(signal); }

  int port() const { return port_; }
  std::string url() const;
  // Only for a server without a password or TLS. Throws on an error.
  ValkeyReply Run(const ValkeyCommand& command) const;
  // Runs Lua for each `key` that matches, and returns how many did.
  int64_t ForEachKey(const std::string& pattern, const std::string& lua = "") const;

 private:
  TempFolder folder_;
  int port_ = FreePort();
  Command command_;
  std::unique_ptr<Process> process_;
};

// The whole response from a daemon's --http port.
std::string HttpExchange(TestDaemon& daemon, const std::string& request);
std::string HttpGet(TestDaemon& daemon, const std::string& path);
int HttpPort(TestDaemon& daemon);
// The value of a sample such as `cubind_hits_total{tier="local"}`. Throws if there is none.
double Metric(TestDaemon& daemon, const std::string& sample);

// Stops the worker of a daemon that has only one, so that its next job stays under way. This runs
// one compile.
class FrozenWorker {
 public:
  explicit FrozenWorker(TestDaemon& daemon);
  FrozenWorker(const FrozenWorker&) = delete;
  ~FrozenWorker() { Thaw(); }

  void Thaw();

 private:
  std::vector<UniqueFd> processes_;
};

}  // namespace cubind::test
