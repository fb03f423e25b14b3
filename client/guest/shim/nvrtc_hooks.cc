// NVRTC as the program sees it. Every handle is the real library's, and every call but a served
// compile reaches it, so it is the real library that judges arguments and the order of calls.

#include <algorithm>
#include <optional>

#include "base/plain/strings.h"
#include "client/guest/shim/ask_agent.h"
#include "client/guest/shim/automatic_pch.h"
#include "client/guest/shim/hook.h"
#include "client/guest/shim/output.h"
#include "client/guest/shim/shared_table.h"

namespace cubind::shim {
namespace {

// What the shim knows of a program.
struct Program {
  CompilerCall request;
  // Why its compile cannot be served, if it cannot.
  const char* obstacle = nullptr;
  // The served compile. It is kept to the end, as the program holds pointers to its names.
  CompilerReply reply;
  bool is_served = false;
  // Set while the real library has not run the served compile.
  std::optional<RealFunction> skipped_compile;
};

constexpr char kInvalidArguments[] = "invalid arguments";

constinit SharedTable<const void*, Program> programs;

int RunRealCompile(void* handle, Program& program) {
  const std::vector<std::string>& options = program.request.options;
  const RealFunction compile = *std::exchange(program.skipped_compile, std::nullopt);
  return compile(handle, static_cast<int>(options.size()), CStrings(options).data());
}

// Lets the real library answer a question about a served compile.
void CatchUp(void* handle) {
  Program* program = programs.Find(handle);
  if (program == nullptr || !program->skipped_compile) return;
  ReportPassed(kCompilerTool, kUnusualCall);
  RunRealCompile(handle, *program);
}

// Compiles with the real library too, and keeps the served result only if it is the same code.
int Verify(const Library& library, void* handle, Program& program) {
  const int status = RunRealCompile(handle, program);
  const auto real_output = [&](const std::string& getter) {
    return ReadOutput({library.Find(getter + "Size")}, {library.Find(getter)}, handle);
  };
  const CompilerReply& served = program.reply;
  const auto is_same = [&](const std::string& ours, const std::string& real) {
    return IsSameCode(program.request.name, ours, real, {served.receipt});
  };
  if (served.status != kSuccess) {
    const std::string log = real_output("nvrtcGetProgramLog");
    program.is_served =
        is_same(std::to_string(served.status) + served.log, std::to_string(status) + log);
  } else if (status != kSuccess) {
    program.is_served = is_same(served.cubin + served.ptx + served.ltoir, "");
  } else if (!served.ltoir.empty()) {
    real_ltoir.Add(served.ltoir, {real_output("nvrtcGetLTOIR"), served.receipt});
  } else if (!served.cubin.empty()) {
    program.is_served = is_same(served.cubin, real_output("nvrtcGetCUBIN"));
  } else {
    program.is_served = is_same(served.ptx, real_output("nvrtcGetPTX"));
  }
  return status;
}

int Create(const RealFunction& real, void** handle, const char* source, const char* name,
           int header_count, const char* const* headers, const char* const* header_names) {
  const int status = real(handle, source, name, header_count, headers, header_names);
  if (status != kSuccess) return status;
  programs.Remove(*handle);  // In case its last owner was destroyed behind the shim's back.
  if (source == nullptr) return status;
  Program program;
  program.request.name = name == nullptr || *name == '\0' ? "default_program" : name;
  program.request.text = source;
  for (int i = 0; i < header_count; ++i) {
    if (headers[i] == nullptr || header_names[i] == nullptr) return status;
    program.request.items.push_back({header_names[i], headers[i]});
  }
  programs.Add(*handle, std::move(program));
  return status;
}

int Destroy(const RealFunction& real, void** handle) {
  // First, since another thread can be given the same address at once.
  if (handle != nullptr) programs.Remove(*handle);
  return real(handle);
}

int AddNameExpression(const RealFunction& real, void* handle, const char* expression) {
  CatchUp(handle);
  const int status = real(handle, expression);
  Program* program = programs.Find(handle);
  if (program != nullptr && status == kSuccess && expression != nullptr) {
    program->request.name_expressions.emplace_back(expression);
  }
  return status;
}

int SetFlowCallback(const RealFunction& real, void* handle, void* callback, void* payload) {
  const int status = real(handle, callback, payload);
  Program* program = programs.Find(handle);
  if (program != nullptr && status == kSuccess) program->obstacle = "flow callback";
  return status;
}

int Compile(const RealFunction& real, void* handle, int count, const char* const* options) {
  Program* program = programs.Find(handle);
  if (program == nullptr) {
    handle == nullptr ? ReportPassed(kCompilerTool, kInvalidArguments) : ReportPrivateCompile();
    return real(handle, count, options);
  }
  const char* obstacle = std::exchange(program->obstacle, "program compiled twice");
  if (count < 0 || (count > 0 && options == nullptr) ||
      std::find(options, options + count, nullptr) != options + count) {
    obstacle = kInvalidArguments;
  }
  if (obstacle != nullptr) {
    ReportPassed(kCompilerTool, obstacle);
    if (program->skipped_compile) RunRealCompile(handle, *program);
    program->is_served = false;
    return real(handle, count, options);
  }

  program->request.options.assign(options, options + count);
  CompilerCall request = program->request;
  if (real.library->MakesPch()) request.options = WithoutAutomaticPch(request.options);
  program->reply = AskAgent(std::move(request), *real.library);
  if (program->reply.kind == CompilerReply::Kind::kDeclined) return real(handle, count, options);
  real.library->LoadBuiltins();
  program->is_served = true;
  program->skipped_compile = real;
  const bool verify = program->reply.kind == CompilerReply::Kind::kServedToVerify;
  return verify ? Verify(*real.library, handle, *program) : static_cast<int>(program->reply.status);
}

// Null when the real library is to answer. About an output that a compile did not make, it says
// the same before the compile as after.
const std::string* ServedOutput(void* handle, std::string CompilerReply::*output,
                                const void* destination) {
  const Program* program = programs.Find(handle);
  if (program == nullptr || !program->is_served) return nullptr;
  if (destination == nullptr) {
    CatchUp(handle);
    return nullptr;
  }
  return (program->reply.*output).empty() ? nullptr : &(program->reply.*output);
}

int GetLoweredName(const RealFunction& real, void* handle, const char* expression,
                   const char** lowered) {
  const Program* program = programs.Find(handle);
  if (program != nullptr && program->is_served && expression != nullptr && lowered != nullptr) {
    for (const CallItem& known : program->reply.lowered_names) {
      if (known.name != expression) continue;
      *lowered = known.data.c_str();
      return kSuccess;
    }
  }
  CatchUp(handle);
  return real(handle, expression, lowered);
}

constexpr NamedHook kHooks[] = {
    {"nvrtcCreateProgram", Typed<Create>},
    {"nvrtcDestroyProgram", Typed<Destroy>},
    {"nvrtcAddNameExpression", Typed<AddNameExpression>},
    {"nvrtcSetFlowCallback", Typed<SetFlowCallback>},
    {"nvrtcCompileProgram", Typed<Compile>},
    {"nvrtcGetLoweredName", Typed<GetLoweredName>},
    {"nvrtcGetCUBINSize", Typed<GetSize<ServedOutput, &CompilerReply::cubin>>},
    {"nvrtcGetCUBIN", Typed<Get<ServedOutput, &CompilerReply::cubin>>},
    {"nvrtcGetPTXSize", Typed<GetSize<ServedOutput, &CompilerReply::ptx>>},
    {"nvrtcGetPTX", Typed<Get<ServedOutput, &CompilerReply::ptx>>},
    {"nvrtcGetLTOIRSize", Typed<GetSize<ServedOutput, &CompilerReply::ltoir>>},
    {"nvrtcGetLTOIR", Typed<Get<ServedOutput, &CompilerReply::ltoir>>},
    {"nvrtcGetNVVMSize", Typed<GetSize<ServedOutput, &CompilerReply::ltoir>>},
    {"nvrtcGetNVVM", Typed<Get<ServedOutput, &CompilerReply::ltoir>>},
    {"nvrtcGetProgramLogSize", Typed<GetSize<ServedOutput, &CompilerReply::log>>},
    {"nvrtcGetProgramLog", Typed<Get<ServedOutput, &CompilerReply::log>>},
    // No served compile changes what these say.
    {"nvrtcGetErrorString", nullptr},
    {"nvrtcGetNumSupportedArchs", nullptr},
    {"nvrtcGetOptiXIR", nullptr},
    {"nvrtcGetOptiXIRSize", nullptr},
    {"nvrtcGetPCHCreateStatus", nullptr},
    {"nvrtcGetPCHHeapSize", nullptr},
    {"nvrtcGetPCHHeapSizeRequired", nullptr},
    {"nvrtcGetSupportedArchs", nullptr},
    {"nvrtcGetTileIR", nullptr},
    {"nvrtcGetTileIRSize", nullptr},
    {"nvrtcSetPCHHeapSize", nullptr},
    {"nvrtcVersion", nullptr},
};

}  // namespace

std::span<const NamedHook> NvrtcHooks() { return kHooks; }

void HandOverProgram(void* handle) {
  if (Program* program = programs.Find(handle)) program->obstacle = kUnusualCall;
  CatchUp(handle);
}

}  // namespace cubind::shim
