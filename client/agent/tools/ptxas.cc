#include "client/agent/programs/tool.h"

namespace cubind::agent::ptxas {

using enum ToolOption::Role;

constexpr ToolOption kOptions[] = {
    {"gpu-name", "arch", true, kTarget},
    {"help", "h", false, kQuery},
    {"input-as-string", "ias", true, kUnserved},
    {"list-version", "version-ls", false, kQuery},
    {"options-file", "optf", true, kOptionsFile},
    {"output-file", "o", true, kOutput},
    {"version", "V", false, kQuery},
};

constexpr absl::string_view kSwitches =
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

constexpr absl::string_view kSettings =
    "Ofast-compile/Ofc allow-expensive-optimizations def-load-cache/dlcm def-store-cache/dscm "
    "device-function-maxrregcount/func-maxrregcount device-stack-protector entry/e fmad "
    "force-load-cache/flcm force-store-cache/fscm machine/m maxntid maxrregcount "
    "minnctapersm opt-level/O position-independent-code/pic register-usage-level/regUsageLevel "
    "sanitize split-compile regAllocOptLevel ";

absl::StatusOr<CallFiles> FilesOf(CallWords words) {
  if (words.inputs.size() != 1) return absl::UnimplementedError("no single input");
  return CallFiles{words.inputs.front(), words.names.try_emplace(kOutput, "elf.o").first->second};
}

Tool Describe() { return {OptionTable(kOptions, kSwitches, kSettings), FilesOf}; }

CUBIND_TOOL(ptxas, "Cuda compilation tools, release ", "\0Ptx optimizing assembler\0")

}  // namespace cubind::agent::ptxas
