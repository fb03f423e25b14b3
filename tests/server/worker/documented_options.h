#pragma once

#include <vector>

#include "tests/support/process.h"

// Each option in nvrtc.h and nvJitLink.h from 12.0 to 13.5, with a value that is not its default.

namespace cubind::test {

// Those that name a file expect include/extra.h in the working directory.
inline std::vector<Words> NvrtcOptions() {
  std::vector<Words> options = {
      {"--device-debug", "--dopt=on"},
      {"--ptxas-options", "-O1"},
      {"--define-macro=FACTOR=3", "--undefine-macro=FACTOR"},
      {"--include-path=include", "--pre-include=extra.h"},
      {"--dlink-time-opt", "--gen-opt-lto"},
      {"--simt-only", "--std=c++20"},
      // Undocumented, and known to outlive its compile.
      {"-Xnvvm=-Xopt", "-Xnvvm=-R", "-Xnvvm=-Xopt", "-Xnvvm=__CUDA_PREC_SQRT=0"}};
  // clang-format off
  for (const char* word : {
      "--device-c", "--device-w", "--relocatable-device-code=true", "--extensible-whole-program",
      "--device-debug", "--generate-line-info", "--Ofast-compile=min", "--Ofast-compile=mid",
      "--Ofast-compile=max", "--ptxas-options=-v", "--maxrregcount=32", "--ftz=true",
      "--prec-sqrt=false", "--prec-div=false", "--fmad=false", "--use_fast_math",
      "--extra-device-vectorization", "--modify-stack-limit=false", "--dlink-time-opt",
      "--jump-table-density=10", "--device-stack-protector=true", "--no-cache", "--frandom-seed=7",
      "--define-macro=FACTOR=5", "--no-source-include", "--std=c++03", "--std=c++11", "--std=c++14",
      "--std=c++20", "--builtin-move-forward=false", "--builtin-initializer-list=false",
      "--pch-verbose=false", "--pch-messages=false", "--instantiate-templates-in-pch=false",
      "--disable-warnings", "--restrict", "--device-as-default-execution-space", "--device-int128",
      "--device-float128", "--optimization-info=inline", "--display-error-number",
      "--no-display-error-number", "--diag-error=550", "--diag-suppress=177", "--diag-warn=186",
      "--brief-diagnostics=true", "--split-compile=2", "--fdevice-syntax-only", "--minimal",
      "--version-ident=true", "--Wconversion", "--Wreorder", "--ffinite-math-only",
      "--fmax-errors=3", "--fno-signed-zeros", "--utf-8", "--warning-as-error=reorder",
      "--tile-preview=SIMT", "--default-tile", "--diagnose-implicit-tile-var"}) {
    options.push_back({word});
  }
  // clang-format on
  return options;
}

// They touch the server's files, or give what cubind cannot return.
inline Words RefusedNvrtcOptions() {
  return {"--pch",
          "--create-pch=a.pch",
          "--use-pch=a.pch",
          "--pch-dir=a",
          "--time=a.csv",
          "--fdevice-time-trace=a",
          "--use-bundled-headers=a",
          "--optix-ir",
          "--enable-tile",
          "--tile-only"};
}

inline std::vector<Words> NvJitLinkOptions() {
  std::vector<Words> options = {{"-lto", "-ptx"}};
  // clang-format off
  for (const char* word : {
      "-maxrregcount=32", "-time", "-verbose", "-lto", "-O0", "-O3", "-g", "-lineinfo", "-ftz=1",
      "-prec-div=0", "-prec-sqrt=0", "-fma=0", "-kernels-used=witness", "-variables-used=table",
      "-optimize-unused-variables", "-Xptxas=-O1", "-Xnvvm=-opt=0", "-split-compile=2",
      "-split-compile-extended=2", "-jump-table-density=10", "-no-cache",
      "-device-stack-protector", "-Ofc=max", "-nvvm-latest", "-r"}) {
    options.push_back({word});
  }
  // clang-format on
  return options;
}

}  // namespace cubind::test
