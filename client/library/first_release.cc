// The functions whose parameters have grown since 0.1.0, under the symbols and with the layouts
// that programs were built with then.

#include <new>

#include "cubind/client.h"
#include "cubind/kernel.h"

namespace cubind {

struct FirstLaunchConfig {
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  bool has_cluster;
  bool cooperative;
  size_t shared_bytes;
  CUstream_st* stream;
};

CUBIND_EXPORT void FirstLaunch(
    const UntypedKernel* kernel, const FirstLaunchConfig& given,
    void** arguments) asm("_ZNK6cubind4abi113UntypedKernel6LaunchERKNS0_12LaunchConfigEPPv");

void FirstLaunch(const UntypedKernel* kernel, const FirstLaunchConfig& given, void** arguments) {
  LaunchConfig config(given.grid, given.block);
  config.Stream(given.stream).SharedMemory(given.shared_bytes);
  if (given.has_cluster) config.Cluster(given.cluster);
  if (given.cooperative) config.Cooperative();
  kernel->Launch(config, arguments);
}

struct FirstClientOptions {
  std::string server;
  std::string token;
  std::string server_ca;
  std::string client_cert;
  std::string client_key;
  std::string fallback;
  std::string toolchain;
  bool keep_paths;
  std::vector<std::string> allow_paths;
  int max_threads;
};

// A constructor has two symbols: for a whole object, and for a base class.
CUBIND_EXPORT void FirstClient(void* place, const FirstClientOptions& given) asm(
    "_ZN6cubind4abi16ClientC1ERKNS0_13ClientOptionsE");
CUBIND_EXPORT void FirstBaseClient(void* place, const FirstClientOptions& given) asm(
    "_ZN6cubind4abi16ClientC2ERKNS0_13ClientOptionsE");

void FirstClient(void* place, const FirstClientOptions& given) {
  new (place) Client({given.server, given.token, given.server_ca, given.client_cert,
                      given.client_key, given.fallback, given.toolchain, given.keep_paths,
                      given.allow_paths, given.max_threads});
}

void FirstBaseClient(void* place, const FirstClientOptions& given) { FirstClient(place, given); }

}  // namespace cubind
