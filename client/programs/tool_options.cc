#include "client/programs/tool_options.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"

namespace cubind::programs {
namespace {

using enum ToolOption::Role;

// Each tool has the options that have a role, and then the plain ones: switches, and settings that
// take a value. Those are written "name/short-name", or "name" if the two are the same.

constexpr ToolOption kNvccOptions[] = {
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
    {"help", "h", false, kQuery},
    {"version", "V", false, kQuery},
    {"options-file", "optf", true, kOptionsFile},
};

constexpr absl::string_view kNvccSwitches =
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

constexpr absl::string_view kNvccSettings =
    "library/l define-macro/D undefine-macro/U library-path/L archiver-binary/arbin cudart "
    "cudadevrt libdevice-directory/ldir target-directory/target-dir optimization-info/opt-info "
    "optimize/O Ofast-compile/Ofc dopt ftemplate-backtrace-limit ftemplate-depth x std machine/m "
    "linker-options/Xlinker archive-options/Xarchive ptxas-options/Xptxas nvlink-options/Xnvlink "
    "static-global-template-stub device-entity-has-hidden-visibility split-compile "
    "split-compile-extended run-args gpu-architecture/arch gpu-code/code generate-code/gencode "
    "entries/e maxrregcount ftz prec-div prec-sqrt fmad default-stream Werror qpp-config "
    "diag-error diag-suppress diag-warn host-linker-script/hls brief-diagnostics/brief-diag "
    "jump-table-density/jtd device-stack-protector compress-mode frandom-seed sanitize "
    "fatbin-options/Xfatbin cudafe-options/Xcudafe cicc-options/Xcicc "
    "compiler-options/Xcompiler relocatable-device-code/rdc ";

constexpr ToolOption kPtxasOptions[] = {
    {"help", "h", false, kQuery},
    {"input-as-string", "ias", true, kUnserved},
    {"list-version", "version-ls", false, kQuery},
    {"options-file", "optf", true, kOptionsFile},
    {"output-file", "o", true, kOutput},
    {"version", "V", false, kQuery},
};

constexpr absl::string_view kPtxasSwitches =
    "compile-as-tools-patch/astoolspatch compile-only/c compiler-annotations/annotate "
    "device-debug/g disable-optimizer-constants/disable-optimizer-consts disable-warnings/w "
    "dont-merge-basicblocks/no-bb-merge extensible-whole-program/ewp "
    "g-tensor-memory-access-check/g-tmem-access-check generate-line-info/lineinfo "
    "gno-tensor-memory-access-check/gno-tmem-access-check legacy-bar-warp-wide-behavior "
    "make-errors-visible-at-exit optimize-float-atomics/opt-fp-atomics override-directive-values "
    "preserve-relocs return-at-end/ret-end sp-bounds-check "
    "suppress-async-bulk-multicast-advisory-warning suppress-debug-info "
    "suppress-double-demote-warning suppress-sparse-mma-advisory-info "
    "suppress-stack-size-warning verbose/v warn-on-double-precision-use/warn-double-usage "
    "warn-on-local-memory-usage/warn-lmem-usage warn-on-spills/warn-spills "
    "warning-as-error/Werror ";

constexpr absl::string_view kPtxasSettings =
    "Ofast-compile/Ofc allow-expensive-optimizations def-load-cache/dlcm def-store-cache/dscm "
    "device-function-maxrregcount/func-maxrregcount device-stack-protector entry/e fmad "
    "force-load-cache/flcm force-store-cache/fscm gpu-name/arch machine/m maxntid maxrregcount "
    "minnctapersm opt-level/O position-independent-code/pic register-usage-level/regUsageLevel "
    "sanitize split-compile regAllocOptLevel ";

std::vector<ToolOption> Table(absl::Span<const ToolOption> with_roles, absl::string_view switches,
                              absl::string_view settings) {
  std::vector<ToolOption> table(with_roles.begin(), with_roles.end());
  for (const bool takes_value : {false, true}) {
    for (const absl::string_view names :
         absl::StrSplit(takes_value ? settings : switches, ' ', absl::SkipEmpty())) {
      table.push_back(
          {names.substr(0, names.find('/')), names.substr(names.find('/') + 1), takes_value});
    }
  }
  return table;
}

}  // namespace

std::optional<OptionWord> ReadOptionWord(absl::string_view tool, absl::string_view word) {
  static const auto* const nvcc =
      new std::vector<ToolOption>(Table(kNvccOptions, kNvccSwitches, kNvccSettings));
  static const auto* const ptxas =
      new std::vector<ToolOption>(Table(kPtxasOptions, kPtxasSwitches, kPtxasSettings));
  const std::vector<ToolOption>& table = tool == "nvcc" ? *nvcc : *ptxas;

  const bool is_long = absl::ConsumePrefix(&word, "--");
  if (!is_long) word.remove_prefix(1);
  const absl::string_view name = word.substr(0, word.find('='));
  for (const ToolOption& option : table) {
    if (name != (is_long ? option.name : option.short_name)) continue;
    if (name == word) return OptionWord{&option};
    if (!option.takes_value) return std::nullopt;
    return OptionWord{&option, std::string(word.substr(name.size() + 1))};
  }
  // A few letters take their value with no sign between, as in -O3 and -Iinclude.
  const bool has_number = word.size() > 1 && word.find_first_not_of("0123456789", 1) == word.npos;
  if (is_long || word.empty() || !absl::StrContains(has_number ? "IDULlOtm" : "IDULl", word[0])) {
    return std::nullopt;
  }
  for (const ToolOption& option : table) {
    if (option.short_name == word.substr(0, 1))
      return OptionWord{&option, std::string(word.substr(1))};
  }
  return std::nullopt;
}

}  // namespace cubind::programs
