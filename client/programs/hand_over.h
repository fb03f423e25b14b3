#pragma once

// How the shim, in nvcc or ptxas, gives its process to the runner.
namespace cubind::programs {

// From the shim's folder. It is started as `cubind-run-tool TOOL REAL_PATH NAME ARGUMENT...`.
inline constexpr char kRunnerFromShim[] = "../../libexec/cubind/cubind-run-tool";

// Set for a tool that is to do its own work, and so for the ptxas that such an nvcc runs.
inline constexpr char kRealToolVariable[] = "CUBIND_RUN_REAL_TOOL";

}  // namespace cubind::programs
