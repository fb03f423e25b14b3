#pragma once

#include <nvJitLink.h>
#include <nvrtc.h>

// The functions that the conformance program calls, however they were found.
// clang-format off
#define CUBIND_COMPILER_FUNCTIONS(X)                                                             \
  X(nvrtcVersion) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram)            \
  X(nvrtcAddNameExpression) X(nvrtcGetLoweredName) X(nvrtcGetPTXSize) X(nvrtcGetPTX)             \
  X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetLTOIRSize) X(nvrtcGetLTOIR)                    \
  X(nvrtcGetOptiXIRSize) X(nvrtcGetOptiXIR) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog)      \
  X(nvJitLinkCreate) X(nvJitLinkDestroy) X(nvJitLinkAddData) X(nvJitLinkAddFile)                 \
  X(nvJitLinkComplete) X(nvJitLinkGetLinkedCubinSize) X(nvJitLinkGetLinkedCubin)                 \
  X(nvJitLinkGetLinkedPtxSize) X(nvJitLinkGetLinkedPtx) X(nvJitLinkGetErrorLogSize)              \
  X(nvJitLinkGetErrorLog) X(nvJitLinkGetInfoLogSize) X(nvJitLinkGetInfoLog)
// clang-format on

struct CompilerApi {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member.
#define CUBIND_DECLARE(name) decltype(&::name) name = nullptr;
  CUBIND_COMPILER_FUNCTIONS(CUBIND_DECLARE)
#undef CUBIND_DECLARE

  // Null where the library lacks them.
  nvrtcResult (*nvrtcGetPCHCreateStatus)(nvrtcProgram) = nullptr;
  nvrtcResult (*nvrtcSetFlowCallback)(nvrtcProgram, int (*)(void*, void*), void*) = nullptr;
};
