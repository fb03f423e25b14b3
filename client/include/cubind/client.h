#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cubind/binary.h"
#include "cubind/export.h"
#include "cubind/future.h"
#include "cubind/module.h"
#include "cubind/program.h"

namespace cubind {
inline namespace abi1 {

// Whether there is a driver and a device to load on.
CUBIND_EXPORT bool HasGpu();

// The target of this thread's current device, such as "sm_90". Throws kNoGpu without one.
CUBIND_EXPORT std::string CurrentTarget();

// When a client compiles and links in the program's own process, with no daemon. Such a Binary's
// origin is Origin::kInProcess.
enum class InProcess {
  // As CUBIND_IN_PROCESS says, and else kFallback.
  kDefault,
  // When the user's own daemon is wanted, and cannot be started. A named server that is down is an
  // error, unless ClientOptions::fallback is "local".
  kFallback,
  kAlways,
  kNever,
};

// A field that is left empty or false follows the variable beside it.
struct ClientOptions {
  std::string server;                    // CUBIND_SERVER
  std::string token;                     // CUBIND_TOKEN
  std::string server_ca;                 // CUBIND_SERVER_CA
  std::string client_cert;               // CUBIND_CLIENT_CERT
  std::string client_key;                // CUBIND_CLIENT_KEY
  std::string fallback;                  // CUBIND_FALLBACK
  std::string toolchain;                 // CUBIND_USE_TOOLCHAIN
  bool keep_paths = false;               // CUBIND_KEEP_PATHS
  std::vector<std::string> allow_paths;  // CUBIND_ALLOW_PATH

  // How many asynchronous requests are in flight at once, each on a thread. The rest wait.
  int max_threads = 32;

  InProcess in_process = InProcess::kDefault;  // CUBIND_IN_PROCESS
};

// The way to the service. It connects at its first request, starting this user's daemon if no
// server is named. Copies share the connection and the loaded modules. Thread-safe.
//
// A forked child can use a client only if the parent had made no request. Otherwise each call
// throws kFailedPrecondition.
class CUBIND_EXPORT Client {
 public:
  Client();
  explicit Client(const ClientOptions& options);

  // Destroying the last copy waits for the requests that are running or still have a Future.
  Client(const Client&) = default;
  Client& operator=(const Client&) = default;

  // Builds for this thread's current device, or for the target that an -arch option names, and
  // loads the result. The client keeps it: asking again gives the same module, with no RPC
  // unless the program reads headers from a folder on the disk that may change.
  Module Load(const Program& program) const;
  // Loads a cubin or PTX that was built earlier. Each call gives a module of its own.
  Module Load(const Binary& binary) const;

  // Builds for a target such as "sm_90", "compute_80" or "native". Only "native" needs a GPU.
  Binary Compile(const Program& program, const std::string& target,
                 Format format = Format::kDefault) const;
  // Builds for all in parallel, and returns the results in their order. Throws if any fails.
  std::vector<Binary> CompileForTargets(const Program& program,
                                        const std::vector<std::string>& targets,
                                        Format format = Format::kDefault) const;

  // These take the device and the working directory from the calling thread, and return at once.
  // Errors of the request come from Future::Get.
  Future<Module> LoadAsync(const Program& program) const;
  Future<Binary> CompileAsync(const Program& program, const std::string& target,
                              Format format = Format::kDefault) const;

  // The same for each of a range of Sources, Links or Programs. One that fails leaves the rest.
  template <typename Programs = std::vector<Program>>
  std::vector<Future<Module>> LoadBatch(const Programs& programs) const {
    std::vector<Future<Module>> results;
    for (const auto& program : programs) results.push_back(LoadAsync(program));
    return results;
  }
  template <typename Programs = std::vector<Program>>
  std::vector<Future<Binary>> CompileBatch(const Programs& programs, const std::string& target,
                                           Format format = Format::kDefault) const {
    std::vector<Future<Binary>> results;
    for (const auto& program : programs) results.push_back(CompileAsync(program, target, format));
    return results;
  }

  // Unloads the modules that nothing but this client holds.
  void UnloadUnused() const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace abi1
}  // namespace cubind
