// Usage: dropin_conformance SCENARIO LIBRARIES...
//
// LIBRARIES is "NVRTC,NVJITLINK" for two libraries to open and search with dlsym, or the path of
// the linked plug-in. The scenario runs once for each.

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <thread>

#include "tests/client/guest/shim/conformance.h"

namespace conformance {
namespace {

void* Open(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return library;
  std::cerr << dlerror() << '\n';
  std::exit(1);
}

// The nvJitLink of 12.0 has only versioned names.
void* Find(void* library, const std::string& name) {
  void* function = dlsym(library, name.c_str());
  return function != nullptr ? function : dlsym(library, ("__" + name + "_12_0").c_str());
}

CompilerApi Load(const std::string& libraries) {
  CompilerApi api;
  const size_t comma = libraries.find(',');
  if (comma == std::string::npos) {
    reinterpret_cast<void (*)(CompilerApi*)>(dlsym(Open(libraries), "FillCompilerApi"))(&api);
    return api;
  }
  void* nvrtc = Open(libraries.substr(0, comma));
  void* linker = Open(libraries.substr(comma + 1));
#define CUBIND_FIND(name)                          \
  api.name = reinterpret_cast<decltype(api.name)>( \
      Find(std::string(#name).starts_with("nvrtc") ? nvrtc : linker, #name));
  CUBIND_COMPILER_FUNCTIONS(CUBIND_FIND)
  CUBIND_FIND(nvrtcGetPCHCreateStatus)
  CUBIND_FIND(nvrtcSetFlowCallback)
  return api;
}

std::string Kernel(const CompilerApi& api, int number) {
  const std::string source =
      "extern \"C\" __global__ void k(int* x) { *x = " + std::to_string(number) + "; }";
  return DescribeCompile(api, source, {"-arch=sm_80"}) + "\n";
}

// Compiles 12 kernels twice each, on 4 threads.
void CompileOnThreads(const CompilerApi& api, const std::function<void(size_t)>& after_each) {
  std::vector<std::string> outcomes(24);
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < outcomes.size(); i = next++) {
        outcomes[i] = Kernel(api, static_cast<int>(i / 2));
        after_each(i);
      }
    });
  }
  threads.clear();
  for (const std::string& outcome : outcomes) std::cout << outcome;
}

// Sends SIGNAL to the process VICTIM, if those variables are set, while compiles are under way.
void Threads(const CompilerApi& api) {
  const char* victim = std::getenv("VICTIM");
  const char* signal = std::getenv("SIGNAL");
  CompileOnThreads(api, [&](size_t index) {
    if (index == 5 && victim != nullptr && signal != nullptr) {
      kill(std::stoi(victim), std::stoi(signal));
    }
  });
}

// The children are forked before the real library has run, which would load the driver.
void Fork(const CompilerApi& api) {
  for (int child = 0; child < 3; ++child) {
    if (fork() != 0) continue;
    std::cout << Kernel(api, 1) << std::flush;
    _exit(0);
  }
  int children = 0;
  for (int status = 0; wait(&status) > 0; ++children) std::cout << (status == 0 ? "" : "failed\n");
  std::cout << children << " children\n" << Kernel(api, 1);
}

// The code depends on the length of the program's name.
void NameInCode(const CompilerApi& api) {
  const std::string name = std::filesystem::current_path() / "kernel.cu";
  const char* source = "extern \"C\" __global__ void k(int* x) { *x = sizeof(__FILE__); }";
  std::cout << DescribeCompile(api, source, {"-arch=sm_80"}, name.c_str()) << '\n';
}

// Paths and made-up names reach these outputs, but not their instructions.
void NameBesideCode(const CompilerApi& api) {
  const std::string name = std::filesystem::current_path() / "kernel.cu";
  const char* source = R"(
      namespace { __device__ int table[2] = {3, 4};
                  template <int N> __global__ void k(int* x) { assert(*x); *x = table[*x] * N; } }
      __device__ auto* keep = k<2>;
      __global__ void print() { printf("%s\n", __FILE__); })";
  for (const char* target : {"-arch=sm_80", "-arch=compute_80"}) {
    std::cout << DescribeCompile(api, source, {target}, name.c_str()).front() << '\n';
  }
}

// A package manager replaces the file under the running program.
void Replaced(const CompilerApi& api) {
  std::cout << Kernel(api, 1);
  const std::string library = std::getenv("LIBRARY");
  std::filesystem::copy_file(library, library + ".new");
  std::filesystem::rename(library + ".new", library);
  std::cout << Kernel(api, 1);
}

// With no descriptor to be had, as in a sandbox, nothing more can be opened.
void WithoutFiles(const CompilerApi& api) {
  std::cout << Kernel(api, 1);
  const rlimit streams_alone{3, 3};
  setrlimit(RLIMIT_NOFILE, &streams_alone);
  std::cout << Kernel(api, 2);
}

// As cuDF, CuPy and cuda.core ask for it. Only the library's own messages would tell.
void AutomaticPch(const CompilerApi& api) {
  if (api.nvrtcGetPCHCreateStatus == nullptr) return;
  std::ofstream("value.h") << "constexpr int kValue = 3;";
  const char* source = "#include \"value.h\"\n__global__ void k(int* x) { *x = kValue; }";
  for (const Options& options : std::vector<Options>{
           {"-arch=sm_80", "--pch", "--pch-messages=false"},
           {"-pch", "-arch=sm_80", "-pch-dir=.", "-pch-verbose=false", "-pch-messages=false"},
           {"-arch=sm_80", "--pch", "--pch-dir=missing"},
           {"-arch=sm_80", "--pch", "--pch-messages=never"}}) {
    std::cout << DescribeCompile(api, source, options) << '\n';
  }
  std::filesystem::remove("own.pch");
  std::cout << DescribeCompile(api, source, {"-arch=sm_80", "--create-pch=own.pch"})
            << std::filesystem::exists("own.pch") << '\n';
}

void Loader(const CompilerApi& /*unused*/) {
  for (const char* name : {"nvrtcCreateProgram", "nvJitLinkCreate", "nvrtcNonsense", "malloc"}) {
    for (void* scope : {static_cast<void*>(RTLD_DEFAULT), RTLD_NEXT, dlopen(nullptr, RTLD_NOW)}) {
      const bool found = dlsym(scope, name) != nullptr;
      const char* error = dlerror();
      std::cout << name << ' ' << found << ' ' << (error == nullptr ? "" : error) << '\n';
    }
  }
  // Seen from this program, the next dlsym is the one that it calls. Seen from the shim, it is not.
  std::cout << (dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym")) << '\n';
}

int Main(int argc, char** argv) {
  const std::map<std::string, void (*)(const CompilerApi&)> scenarios = {
      {"nvrtc", ExerciseNvrtc},
      {"nvjitlink", ExerciseNvJitLink},
      {"one", [](const CompilerApi& api) { std::cout << Kernel(api, 1); }},
      {"threads", Threads},
      {"fork", Fork},
      {"name-in-code", NameInCode},
      {"name-beside-code", NameBesideCode},
      {"replaced", Replaced},
      {"without-files", WithoutFiles},
      {"pch", AutomaticPch},
      {"find-headers", FindHeadersByFailing},
      {"loader", Loader}};
  if (argc < 3 || !scenarios.contains(argv[1])) return 2;
  std::vector<CompilerApi> apis;
  for (int i = 2; i < argc; ++i) apis.push_back(Load(argv[i]));
  for (const CompilerApi& api : apis) scenarios.at(argv[1])(api);
  return 0;
}

}  // namespace
}  // namespace conformance

int main(int argc, char** argv) { return conformance::Main(argc, argv); }
