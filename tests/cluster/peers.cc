#include "tests/cluster/peers.h"

#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/service/connection.h"

namespace cubind::test {
namespace {

sockaddr_in Loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

void MakeCertificate(const Authority::Issued& files, const std::string& name, const Words& more) {
  Words words = {
      "openssl", "req",    "-x509", "-newkey", "ec",          "-pkeyopt", "ec_paramgen_curve:P-256",
      "-nodes",  "-days",  "2",     "-subj",   "/CN=" + name, "-out",     files.cert,
      "-keyout", files.key};
  words.insert(words.end(), more.begin(), more.end());
  if (const Finished run = Execute({words}); run.code != 0) throw std::runtime_error(run.err);
}

// What follows `phrase` in the text.
std::string After(const std::string& text, const std::string& phrase) {
  const size_t start = text.rfind(phrase);
  if (start == std::string::npos) throw std::runtime_error("no " + phrase + " in:\n" + text);
  return text.substr(start + phrase.size());
}

void SignalAll(const std::vector<UniqueFd>& processes, int signal) {
  for (const UniqueFd& process : processes) {
    syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
  }
}

}  // namespace

LoopbackSocket::LoopbackSocket() : fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  if (bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    throw std::runtime_error("cannot listen on loopback");
  }
  port = ntohs(address.sin_port);
}

int FreePort() { return LoopbackSocket().port; }

UniqueFd ConnectTo(int port) {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = Loopback(port);
  if (connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return {};
  return fd;
}

Authority::Authority() { MakeCertificate({cert(), folder_ / "ca.key"}, "authority", {}); }

Authority::Issued Authority::Issue(const std::string& names) {
  const std::string stem = folder_ / absl::StrCat("issued é ", ++issued_);
  Issued files{stem + ".pem", stem + ".key"};
  MakeCertificate(files, "peer",
                  {"-CA", cert(), "-CAkey", folder_ / "ca.key", "-addext",
                   "subjectAltName=" + names, "-addext", "basicConstraints=CA:FALSE"});
  return files;
}

TestValkey::TestValkey(Words flags, Authority* tls) {
  const char* program = FindProgram("valkey-server").empty() ? "redis-server" : "valkey-server";
  flags.insert(flags.begin(),
               {program, "--bind", "127.0.0.1", "--save", "", "--dir", folder_.path()});
  if (tls != nullptr) {
    const Authority::Issued own = tls->Issue("DNS:localhost");
    flags.insert(flags.end(), {"--port", "0", "--tls-cert-file", own.cert, "--tls-key-file",
                               own.key, "--tls-ca-cert-file", tls->cert()});
  }
  flags.insert(flags.end(), {tls != nullptr ? "--tls-port" : "--port", absl::StrCat(port_)});
  command_ = {std::move(flags)};
  Start();
}

void TestValkey::Start() {
  process_ = std::make_unique<Process>(command_);
  const auto is_ready = [&] { return absl::StrContains(process_->out(), "Ready to accept"); };
  Eventually([&] { return is_ready() || !process_->IsRunning(); });
  if (!is_ready()) throw std::runtime_error("Valkey did not start:\n" + process_->out());
}

void TestValkey::Kill() {
  process_->Signal(SIGKILL);
  process_->Wait();
}

std::string TestValkey::url() const { return absl::StrCat("redis://127.0.0.1:", port_); }

ValkeyReply TestValkey::Run(const ValkeyCommand& command) const {
  const auto connection = ValkeyConnection::Open({{.port = port_}}, "127.0.0.1").value();
  ValkeyReply reply = connection->Run({command}).value().at(0);
  if (reply.is_error) throw std::runtime_error(reply.text);
  return reply;
}

int64_t TestValkey::ForEachKey(const std::string& pattern, const std::string& lua) const {
  const std::string script =
      absl::StrCat("local keys = redis.call('KEYS', ARGV[1]) for _, key in ipairs(keys) do ", lua,
                   " end return #keys");
  return Run({"EVAL", script, "0", pattern}).number;
}

int HttpPort(TestDaemon& daemon) {
  return std::stoi(After(daemon.process().err(), "http://127.0.0.1:"));
}

std::string HttpExchange(TestDaemon& daemon, const std::string& request) {
  const UniqueFd fd = ConnectTo(HttpPort(daemon));
  send(fd.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string response;
  char buffer[4096];
  for (ssize_t count = 0; (count = read(fd.get(), buffer, sizeof buffer)) > 0;) {
    response.append(buffer, count);
  }
  return response;
}

std::string HttpGet(TestDaemon& daemon, const std::string& path) {
  return HttpExchange(daemon, "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n");
}

double Metric(TestDaemon& daemon, const std::string& sample) {
  return std::stod(After(HttpGet(daemon, "/metrics"), "\n" + sample + " "));
}

FrozenWorker::FrozenWorker(TestDaemon& daemon) {
  const std::string text = absl::StrCat("// for process ", daemon.process().id());
  std::ignore = Connection(daemon.settings())
                    .Build({.work = SourceSpec{.name = "first.cu", .text = Blob(text)},
                            .targets = {*Arch::Parse("sm_90")}})
                    .value();
  // By descriptor, since a worker may be gone, and its id taken, by the time it is thawed.
  for (const pid_t worker : daemon.AwaitSpares(1)) {
    processes_.emplace_back(static_cast<int>(syscall(SYS_pidfd_open, worker, 0)));
  }
  if (processes_.empty() || !processes_[0].valid()) throw std::runtime_error("found no worker");
  SignalAll(processes_, SIGSTOP);
}

void FrozenWorker::Thaw() { SignalAll(std::exchange(processes_, {}), SIGCONT); }

}  // namespace cubind::test
