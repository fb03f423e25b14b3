#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/os/file.h"
#include "base/status.h"
#include "client/agent/programs/tool.h"

namespace cubind::agent::nvcc {

using enum ToolOption::Role;

constexpr ToolOption kOptions[] = {
    {"cuda", "cuda", false, kPreprocess},
    {"cubin", "cubin", false, kPhase},
    {"fatbin", "fatbin", false, kPhase},
    {"ptx", "ptx", false, kPhase},
    {"optix-ir", "optix-ir", false, kPhase},
    {"ltoir", "ltoir", false, kPhase},
    {"preprocess", "E", false, kPreprocess},
    {"generate-dependencies", "M", false, kPreprocess},
    {"generate-nonsystem-dependencies", "MM", false, kPreprocess},
    {"generate-dependencies-with-compile", "MD", false, kDependencies},
    {"generate-nonsystem-dependencies-with-compile", "MMD", false, kDependencies},
    {"dependency-output", "MF", true, kDependencyFile},
    {"compile", "c", false, kPhase},
    {"device-c", "dc", false, kPhase},
    {"device-w", "dw", false, kPhase},
    {"device-link", "dlink", false, kLink},
    {"link", "link", false, kLink},
    {"lib", "lib", false, kLink},
    {"run", "run", false, kLink},
    {"output-file", "o", true, kOutput},
    {"pre-include", "include", true, kPreInclude},
    {"objdir-as-tempdir", "objtemp", false, kUnserved},
    {"include-path", "I", true, kIncludeFolder},
    {"system-include", "isystem", true, kSystemFolder},
    {"output-directory", "odir", true, kOutputFolder},
    {"compiler-bindir", "ccbin", true, kHostCompiler},
    {"dryrun", "dryrun", false, kQuery},
    {"verbose", "v", false, kUnserved},
    {"threads", "t", true, kThreads},
    {"fdevice-syntax-only", "fdevice-syntax-only", false, kUnserved},
    {"fdevice-time-trace", "fdevice-time-trace", true, kUnserved},
    {"keep", "keep", false, kUnserved},
    {"keep-dir", "keep-dir", true, kUnserved},
    {"save-temps", "save-temps", false, kUnserved},
    {"clean-targets", "clean", false, kUnserved},
    {"time", "time", true, kUnserved},
    {"input-drive-prefix", "idp", true, kUnserved},
    {"dependency-drive-prefix", "ddp", true, kUnserved},
    {"drive-prefix", "dp", true, kUnserved},
    {"dependency-target-name", "MT", true, kDependencyTarget},
    {"list-gpu-code", "code-ls", false, kQuery},
    {"list-gpu-arch", "arch-ls", false, kQuery},
    {"jobserver", "jobserver", false, kUnserved},
    {"gpu-architecture", "arch", true, kTarget},
    {"generate-code", "gencode", true, kTarget},
    {"help", "h", false, kQuery},
    {"version", "V", false, kQuery},
    {"options-file", "optf", true, kOptionsFile},
};

constexpr absl::string_view kSwitches =
    "generate-dependency-targets/MP allow-unsupported-compiler use-local-env force-cl-env-setup "
    "profile/pg no-exceptions/noeh shared no-host-device-initializer-list/nohdinitlist "
    "no-host-device-move-forward/nohdmoveforward expt-relaxed-constexpr extended-lambda "
    "expt-extended-lambda m64 forward-unknown-to-host-linker dont-use-profile/noprof "
    "no-device-link/nodlink use_fast_math extra-device-vectorization disable-warnings/w "
    "keep-device-functions restrict Wreorder Wdefault-stream-launch Wmissing-launch-bounds "
    "Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets "
    "resource-usage/res-usage extensible-whole-program/ewp no-compress "
    "compile-as-tools-patch/astoolspatch display-error-number/err-no "
    "no-display-error-number/no-err-no augment-host-linker-script/aug-hls relocatable-link/r "
    "no-align-double "
    "debug/g device-debug/G generate-line-info/lineinfo dlink-time-opt/dlto lto gen-opt-lto "
    "forward-unknown-to-host-compiler forward-unknown-opts source-in-ptx/src-in-ptx "
    "relocatable-ptx/reloc-ptx ";

constexpr absl::string_view kSettings =
    "library/l define-macro/D undefine-macro/U library-path/L archiver-binary/arbin cudart "
    "cudadevrt libdevice-directory/ldir target-directory/target-dir optimization-info/opt-info "
    "optimize/O Ofast-compile/Ofc dopt ftemplate-backtrace-limit ftemplate-depth x std machine/m "
    "linker-options/Xlinker archive-options/Xarchive ptxas-options/Xptxas nvlink-options/Xnvlink "
    "static-global-template-stub device-entity-has-hidden-visibility split-compile "
    "split-compile-extended run-args gpu-code/code "
    "entries/e maxrregcount ftz prec-div prec-sqrt fmad default-stream Werror qpp-config "
    "diag-error diag-suppress diag-warn host-linker-script/hls brief-diagnostics/brief-diag "
    "jump-table-density/jtd device-stack-protector compress-mode frandom-seed sanitize "
    "fatbin-options/Xfatbin cudafe-options/Xcudafe cicc-options/Xcicc "
    "compiler-options/Xcompiler relocatable-device-code/rdc ";

absl::StatusOr<CallFiles> FilesOfLink(CallWords words) {
  const auto has = [&](const char* link) { return std::ranges::count(words.links, link) > 0; };
  std::string& output = words.names[kOutput];
  // An archive is added to, and what a program does when it is run cannot be kept.
  if (has("lib") || has("run")) {
    const absl::Status status = absl::UnimplementedError("nvcc --lib or --run");
    return std::ranges::any_of(words.inputs, IsSourceName) ? status : WithCause(status, kNoMiss);
  }
  if (words.inputs.empty() || words.wants_dependencies ||
      (output.empty() && (!words.phases.empty() || words.names.contains(kOutputFolder)))) {
    return absl::UnimplementedError("an unusual link");
  }
  if (output.empty()) output = has("device-link") ? "a_dlink.o" : "a.out";
  return CallFiles{words.inputs.front(), output, "", "", /*is_object=*/true, /*is_link=*/true};
}

absl::StatusOr<CallFiles> FilesOf(CallWords words) {
  auto& [inputs, phases, names, links, wants_dependencies] = words;
  if (!links.empty() || phases.empty()) return FilesOfLink(std::move(words));
  if (inputs.size() != 1) return absl::UnimplementedError("no single input");
  CallFiles files{.input = inputs.front(), .output = names[kOutput]};
  std::string& output = files.output;
  if (output.empty() && phases.size() > 1) {
    return absl::UnimplementedError("several phases without -o");
  }
  files.is_object = std::ranges::any_of(phases, [](const std::string& phase) {
    return phase == "compile" || absl::StartsWith(phase, "device-");
  });
  const std::string suffix = files.is_object                ? ".o"
                             : phases.front() == "optix-ir" ? ".optixir"
                                                            : "." + phases.front();
  const std::string folder = names.contains(kOutputFolder) ? names[kOutputFolder] + "/" : "";
  const absl::string_view source = FileNameOf(files.input);
  const std::string target = output.empty() ? WithSuffix(source, ".o") : output;
  if (output.empty()) output = folder + WithSuffix(source, suffix);

  if (wants_dependencies) {
    files.dependency_file =
        names.try_emplace(kDependencyFile, WithSuffix(output, ".d")).first->second;
    files.dependency_target = folder + names.try_emplace(kDependencyTarget, target).first->second;
  } else if (names.contains(kDependencyFile) || names.contains(kDependencyTarget)) {
    return absl::UnimplementedError("-MF or -MT without -MD");
  }
  return files;
}

Tool Describe() {
  return {.options = OptionTable(kOptions, kSwitches, kSettings),
          .files_of = FilesOf,
          .words_before = "NVCC_PREPEND_FLAGS",
          .words_after = "NVCC_APPEND_FLAGS",
          .is_driver = true,
          .host_compiler_variable = "NVCC_CCBIN",
          .implied_header = "cuda_runtime.h"};
}

CUBIND_TOOL(nvcc, "Cuda compilation tools, release ", "\0Cuda compiler driver\0")

}  // namespace cubind::agent::nvcc
