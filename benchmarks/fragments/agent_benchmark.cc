// What the library's agent adds to a hit.

#include <cubind/cubind.h>

#include "benchmarks/fragments/compare.h"
#include "client/service/connection.h"
#include "tests/support/daemon.h"

namespace cubind::benchmarks {
namespace {

void CompareHits(const char* title, const std::string& text, int calls) {
  Connection connection(Settings::FromEnvironment());
  const BuildSpec spec{.work = SourceSpec{.name = "k.cu", .text = Blob(text)},
                       .targets = {Arch{.number = 90}}};
  const Client client({.in_process = InProcess::kNever});
  const Source source("k.cu", text);
  const auto per_call = [&](auto call) {
    return [=] {
      return Seconds([&] {
               for (int i = 0; i < calls; ++i) call();
             }) /
             calls;
    };
  };
  Compare(
      title, 101,
      {{"gRPC in this process", per_call([&] {
          if (!connection.Build(spec).ok()) throw std::runtime_error("the build failed");
        })},
       {"libcubind.so, through its agent", per_call([&] { client.Compile(source, "sm_90"); })}});
}

// Each loads gRPC in a new process, connects, and gets a hit.
void CompareFirstHits(const test::OwnDaemon& daemon, const std::string& text) {
  const test::TempFolder folder;
  const test::Command command = daemon.Client(
      {"compile", folder.Write("k.cu", text), "--arch=sm_90", "-o", folder / "k.cubin"});
  const auto by_command = [&] {
    if (test::Execute(command).code != 0) throw std::runtime_error("the command failed");
  };
  int agents = 0;
  const auto by_library = [&] {
    // A client whose environment is another gets another agent.
    setenv("AGENT_NUMBER", std::to_string(++agents).c_str(), 1);
    Client({.in_process = InProcess::kNever}).Compile(Source("k.cu", text), "sm_90");
  };
  Compare("The first hit", 51,
          {{"a new `cubind compile`", [&] { return Seconds(by_command); }},
           {"libcubind.so, starting its agent", [&] { return Seconds(by_library); }}});
}

}  // namespace
}  // namespace cubind::benchmarks

int main() {
  using cubind::benchmarks::CompareHits;
  const cubind::test::OwnDaemon daemon;
  daemon.Export();
  const std::string small = "__global__ void k(float* x) { *x *= 2; }";
  CompareHits("A hit of a small kernel", small, 20);
  CompareHits("A hit of 1 MiB", "__device__ char table[1 << 20] = {1};", 2);
  cubind::benchmarks::CompareFirstHits(daemon, small);
}
