#include <csignal>
#include <filesystem>
#include <latch>
#include <random>
#include <thread>

#include "absl/strings/str_split.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "client/service/transport.h"
#include "tests/support/builds.h"

namespace cubind::test {
namespace {

// Starts a build, and at the server's first question waits, then hangs up.
class Quitter : public Responder {
 public:
  explicit Quitter(const absl::Notification& leave) : leave_(leave) {}

  void Run(const TestDaemon& daemon, int number) {
    v1::BuildRequest request;
    v1::Source& source = *request.mutable_compile()->mutable_source();
    source.set_name("k.cu");
    // Either the upload or the job is left waiting.
    const std::string text = absl::StrCat("#include \"/", number, ".h\"");
    if (number % 16 < 8) source.mutable_text()->set_data(text);
    source.mutable_text()->set_digest(Digest::Of(text).bytes());
    request.mutable_compile()->add_targets("sm_90");
    const auto transport = Transport::Open(*Address::Parse(daemon.address()), {}).value();
    EXPECT_FALSE(transport->Build(request, *this).ok());
  }

 private:
  absl::StatusOr<v1::Observations> Observe(const v1::FileQuestion& /*question*/) override {
    return Quit();
  }
  absl::StatusOr<Blob> Fetch(absl::string_view /*digest*/) override { return Quit(); }
  absl::Status Quit() {
    leave_.WaitForNotification();
    return absl::AbortedError("gone");
  }

  const absl::Notification& leave_;
};

// Without the database's tables, which come and go with its compactions.
Words OpenFiles(const std::string& proc) {
  Words files;
  for (const auto& entry : std::filesystem::directory_iterator(proc + "/fd")) {
    std::error_code ignored;
    const std::filesystem::path file = std::filesystem::read_symlink(entry, ignored);
    if (file.extension() != ".sst") files.push_back(file);
  }
  return files;
}

struct Footprint {
  uint64_t memory_kib = 0;
  Words descriptors;
  size_t workers = 0;
};

Footprint FootprintOf(const TestDaemon& daemon) {
  const std::string proc = absl::StrCat("/proc/", daemon.id());
  const std::string status = Contents(proc + "/status");
  Footprint footprint{.workers = daemon.workers().size()};
  footprint.memory_kib = std::stoull(status.substr(status.find("RssAnon:") + 8));
  footprint.descriptors = OpenFiles(proc);
  return footprint;
}

size_t OwnSockets() {
  return std::ranges::count_if(OpenFiles("/proc/self"),
                               [](const std::string& file) { return file.starts_with("socket:"); });
}

// Its listener and its clients' connections have a path. The sockets to its workers have none.
size_t NamedSocketsOf(const TestDaemon& daemon) {
  const Words files = OpenFiles(absl::StrCat("/proc/", daemon.id()));
  const std::string table = Contents("/proc/net/unix");
  size_t count = 0;
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    // ... INODE PATH
    const Words fields = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (fields.size() > 7) count += std::ranges::count(files, "socket:[" + fields[6] + "]");
  }
  return count;
}

// A client closes the channels that were still connecting when it closes a later one.
void ExpectSocketsToClose(const TestDaemon& daemon, size_t daemons, size_t own) {
  EXPECT_TRUE(Eventually([&] {
    daemon.stats();
    return OwnSockets() <= own;
  })) << OwnSockets()
      << " are open, after " << own;
  EXPECT_TRUE(Eventually([&] { return NamedSocketsOf(daemon) <= daemons; }))
      << NamedSocketsOf(daemon) << " are open, after " << daemons;
}

bool IsIdle(const TestDaemon& daemon) {
  const v1::Stats stats = daemon.stats();
  return stats.running_jobs() + stats.queued_jobs() == 0;
}

TEST(Crowd, OfManyClientsThoseWhoStallOrVanishHarmNoOther) {
  constexpr int kClients = 256;
  const TestDaemon daemon({"--job-timeout", "5s", "--workers", "4"});
  Connection watcher(daemon.settings());
  ASSERT_TRUE(watcher.GetStats().ok());
  const size_t sockets = NamedSocketsOf(daemon);
  ASSERT_GE(sockets, 2);
  const size_t own_sockets = OwnSockets();
  Words expected(12);
  for (size_t i = 0; i < expected.size(); ++i)
    expected[i] = Directly(Text(Storing(absl::StrCat(i)))).cubin;

  absl::Notification at_once;
  at_once.Notify();
  absl::Notification at_the_end;
  std::latch served(kClients - kClients / 8);
  std::vector<std::jthread> clients(kClients);
  for (int i = 0; i < kClients; ++i) {
    clients[i] = std::jthread([&, i] {
      if (i % 8 == 0) return Quitter(i < 64 ? at_the_end : at_once).Run(daemon, i);
      if (i % 32 == 1) {
        Command command = daemon.Client({"compile", "-", "--arch", "90"});
        command.input = SlowMacros(50);
        const uint64_t calls = watcher.GetStats().value().round_trips();
        const Process vanishing(command);
        Eventually([&] { return watcher.GetStats().value().round_trips() > calls + 20; },
                   absl::Seconds(2));
      } else {
        // On a slow machine, so many handshakes at once can pass the time limit for connecting.
        Connection client(daemon.settings());
        absl::StatusOr<std::vector<v1::Result>> results = absl::UnavailableError("");
        for (int tries = 0; tries < 5 && absl::IsUnavailable(results.status()); ++tries) {
          results = client.Build(For(Text(Storing(absl::StrCat(i % 12)))));
        }
        EXPECT_TRUE(results.ok() && results->at(0).output().data() == expected[i % 12])
            << results.status();
      }
      served.count_down();
    });
  }
  served.wait();
  at_the_end.Notify();
  clients.clear();
  EXPECT_TRUE(Eventually([&] { return IsIdle(daemon); }));
  ExpectSocketsToClose(daemon, sockets, own_sockets);
}

TEST(Crowd, AttemptsToConnectThatWereGivenUpLeaveNoSocketAtEitherEnd) {
  TestDaemon daemon;
  Connection watcher(daemon.settings());
  ASSERT_TRUE(watcher.GetStats().ok());
  const size_t sockets = NamedSocketsOf(daemon);
  ASSERT_GE(sockets, 2);
  const size_t own_sockets = OwnSockets();
  daemon.process().Signal(SIGSTOP);
  for (int i = 0; i < 8; ++i) {
    const auto transport = Transport::Open(*Address::Parse(daemon.address()), {}).value();
    EXPECT_FALSE(transport->AwaitConnection(absl::Milliseconds(20)).ok());
  }
  // This one lasts until gRPC has given up too, and has begun its next attempt.
  auto patient = Transport::Open(*Address::Parse(daemon.address()), {}).value();
  EXPECT_TRUE(absl::IsUnavailable(patient->AwaitConnection(absl::Minutes(1))));
  patient.reset();
  daemon.process().Signal(SIGCONT);
  ExpectSocketsToClose(daemon, sockets, own_sockets);
}

TEST(Crowd, ASoakLeavesMemoryDescriptorsAndProcessesFlat) {
  const absl::Duration quarter = absl::Seconds(Times(3, 300));
  const TestDaemon daemon({"--cache-size", "8MiB"});
  const TempFolder root;
  absl::Notification at_once;
  at_once.Notify();
  std::mt19937 random(1);
  int requests = 0;
  std::vector<Footprint> footprints;
  while (footprints.size() < 4) {
    for (const absl::Time end = absl::Now() + quarter; absl::Now() < end; ++requests) {
      Connection client(daemon.settings());
      root.Write("n.h", absl::StrCat("#define N ", random() % 8, "\n"));
      const uint32_t kind = random() % 32;
      const std::string body = kind == 0 ? absl::StrCat(random()) : kind == 1 ? "oops" : "N";
      const SourceSpec source = Text("#include \"n.h\"\n" + Storing(body), {}, root / "k.cu");
      if (kind == 2) Quitter(at_once).Run(daemon, requests);
      BuildSpec spec = For(source);
      if (kind % 4 == 0) spec.work = LinkSpec{{{"", source}}};
      const v1::Result result = Build(client, spec);
      ASSERT_EQ(result.succeeded(), kind != 1) << result.log();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    ASSERT_TRUE(Eventually([&] { return IsIdle(daemon); }));
    const Footprint& now = footprints.emplace_back(FootprintOf(daemon));
    std::cout << requests << " requests: " << now.memory_kib << " KiB, " << now.descriptors.size()
              << " descriptors, " << now.workers << " workers" << std::endl;
  }
  EXPECT_LE(footprints[3].workers, 2U);
  EXPECT_LE(footprints[3].descriptors.size(), footprints[0].descriptors.size() + 4);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_LE(footprints[3].memory_kib, footprints[1].memory_kib + 4 * 1024);
#endif
}

}  // namespace
}  // namespace cubind::test
