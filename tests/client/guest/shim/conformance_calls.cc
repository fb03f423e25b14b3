#include <bit>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>

#include "tests/client/guest/shim/conformance.h"

namespace conformance {
namespace {

constexpr char kKernel[] = R"(extern "C" __global__ void k(int* x) { *x = 1; })";
constexpr char kValueKernel[] = R"(extern "C" __global__ void k(int* x) { *x = VALUE; })";
constexpr char kCaller[] =
    R"(extern __device__ int f(int); extern "C" __global__ void k(int* x) { *x = f(*x); })";
constexpr char kCallee[] = "__device__ int f(int x) { return 37 * x; }";
constexpr char kArch[] = "-arch=sm_80";

void Print(const std::string& what, const std::string& outcome) {
  std::cout << what << ": " << outcome << '\n';
}
void Print(const std::string& what, int status) { Print(what, std::to_string(status)); }

void Write(const std::string& path, const std::string& text) { std::ofstream(path) << text; }

// 12.0 crashes on some misuse, and puts its process id into the code of an empty source.
bool IsEarlyRelease(const CompilerApi& api) {
  int major = 0;
  int minor = 0;
  api.nvrtcVersion(&major, &minor);
  return major == 12 && minor < 4;
}

// What a pair of getters gives. The last byte of `bytes` shows a write past the end.
struct Output {
  Output(auto get_size, auto get, auto handle) {
    size_t size = 0;
    status = get_size(handle, &size);
    bytes.assign(size + 1, '#');
    if (status == 0) status = get(handle, bytes.data());
  }

  std::string Data() const { return bytes.substr(0, bytes.size() - 1); }
  // Newer releases of nvJitLink log the size of LTO-IR, which holds paths.
  std::string TextWithoutSizes() const {
    std::string text = Text();
    const size_t size = text.find("Container created (");
    return size == std::string::npos ? text : text.erase(size, text.find(')', size) - size);
  }
  std::string Text() const { return std::to_string(status) + " [" + bytes + "]"; }
  std::string Hash() const {
    return std::to_string(status) + "/" + std::to_string(bytes.size() - 1) + "/" +
           std::to_string(std::hash<std::string>()(bytes));
  }

  int status = 0;
  std::string bytes;
};

struct Program {
  Program(const CompilerApi& api, const std::string& source, const char* name = "kernel.cu",
          const Options& headers = {}, const Options& header_names = {})
      : api(api) {
    api.nvrtcCreateProgram(&handle, source.c_str(), name, static_cast<int>(headers.size()),
                           headers.data(), header_names.data());
  }
  ~Program() { api.nvrtcDestroyProgram(&handle); }

  std::string Compile(const Options& options) const {
    return std::to_string(
        api.nvrtcCompileProgram(handle, static_cast<int>(options.size()), options.data()));
  }
  std::string CompileAndDescribe(const Options& options) const {
    const std::string status = Compile(options);
    return status + Describe();
  }

  Output Ptx() const { return {api.nvrtcGetPTXSize, api.nvrtcGetPTX, handle}; }
  Output Cubin() const { return {api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN, handle}; }
  Output LtoIr() const { return {api.nvrtcGetLTOIRSize, api.nvrtcGetLTOIR, handle}; }

  // LTO-IR holds paths, so it is judged by what it links to.
  std::string Describe() const {
    const Output optix(api.nvrtcGetOptiXIRSize, api.nvrtcGetOptiXIR, handle);
    return " ptx " + Ptx().Hash() + " cubin " + Cubin().Hash() +
           (LtoIr().Data().empty() ? "" : " ltoir") + (optix.Data().empty() ? "" : " optix") +
           " log " + Output(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog, handle).Text();
  }

  std::string Lowered(const char* expression) const {
    const char* name = "unset";
    const int status = api.nvrtcGetLoweredName(handle, expression, &name);
    return std::to_string(status) + " " + (name == nullptr ? "null" : name);
  }

  const CompilerApi& api;
  nvrtcProgram handle = nullptr;
};

void ExerciseOptions(const CompilerApi& api) {
  for (const Options& options : std::vector<Options>{{kArch},
                                                     {"-arch", "sm_90a"},
                                                     {"--gpu-architecture=compute_80"},
                                                     {},
                                                     {kArch, "-dlto"},
                                                     {kArch, "-rdc=true", "--use_fast_math"},
                                                     {kArch, "-lineinfo"},
                                                     {kArch, "-maxrregcount=8"},
                                                     {"-arch=80"},
                                                     {"-arch=SM_80"},
                                                     {"-arch= sm_80"},
                                                     {"-arch=sm_11"},
                                                     {kArch, "-arch=sm_90"},
                                                     {kArch, "--no-such-option"},
                                                     {kArch, ""},
                                                     {"-arch=compute_80", "--optix-ir"}}) {
    std::string what = "options";
    for (const char* option : options) what += std::string(" ") + option;
    Print(what, DescribeCompile(api, kKernel, options));
  }
  std::filesystem::remove("times.csv");
  Print("an option that writes a file", DescribeCompile(api, kKernel, {kArch, "--time=times.csv"}));
  Print("its file exists", std::filesystem::exists("times.csv") ? "yes" : "no");
}

void ExerciseSources(const CompilerApi& api) {
  const std::string warns = R"(extern "C" __global__ void k() { int unused; })";
  const std::string absolute = std::filesystem::current_path() / "a folder/é.cu";
  for (const char* name : {"k.cu", "", static_cast<const char*>(nullptr), absolute.c_str()}) {
    Print("a warning", DescribeCompile(api, warns, {kArch}, name));
  }
  Print("an error", DescribeCompile(api, "__global__ void k() { oops; }", {kArch}));
  Print("an error of ptxas",
        DescribeCompile(api, "__global__ void k() { asm(\"oops;\"); }", {kArch}));
  if (!IsEarlyRelease(api)) Print("an empty source", DescribeCompile(api, "", {kArch}));
  Print("a byte-order mark", DescribeCompile(api, std::string("\xef\xbb\xbf") + kKernel, {kArch}));
  Print("no toolkit path", DescribeCompile(api, "#include <cuda/std/cstdint>", {kArch}));

  const std::string includer = std::string("#include \"value.h\"\n") + kValueKernel;
  std::filesystem::create_directories("include");
  std::filesystem::remove("value.h");
  for (const char* text : {"#define VALUE 3", "#define VALUE 4\n#warning edited\n"}) {
    Write("include/value.h", text);
    Print("a header on disk", DescribeCompile(api, includer, {kArch, "-I", "include"}));
  }
  Write("value.h", "#define VALUE 5");
  Print("a nearer header", DescribeCompile(api, includer, {kArch, "-Iinclude"}));
  std::filesystem::current_path("include");
  Print("a header behind /proc/self",
        DescribeCompile(api, std::string("#include \"/proc/self/cwd/value.h\"\n") + kValueKernel,
                        {kArch}));
  std::filesystem::current_path("..");
  const Program in_memory(api, includer, "kernel.cu", {"#define VALUE 6"}, {"value.h"});
  Print("a header in memory", in_memory.CompileAndDescribe({kArch}));

  // A header in memory under the very path that a search on disk would find.
  const std::string folder = std::filesystem::current_path() / "include";
  const std::string path = folder + "/value.h";
  const Program by_path(api, includer, absolute.c_str(), {"#define VALUE 7"}, {path.c_str()});
  Print("a header named by its path", by_path.CompileAndDescribe({kArch, "-I", folder.c_str()}));
}

void ExerciseNames(const CompilerApi& api) {
  const Program program(api, "template <class T> __global__ void k(T*) {} __device__ int v;");
  for (const char* expression : {"k<float>", "k< int >", "&v", "k<float>"}) {
    Print("add a name", api.nvrtcAddNameExpression(program.handle, expression));
  }
  Print("a name too early", program.Lowered("k<float>"));
  Print("compile with names", program.Compile({kArch}));
  for (const char* expression : {"k<float>", "k< int >", "&v", "k<int>", "k<float>"}) {
    Print(expression, program.Lowered(expression));
  }
  Print("add a name too late", api.nvrtcAddNameExpression(program.handle, "k<char>"));
  if (!IsEarlyRelease(api)) Print("no expression", program.Lowered(nullptr));

  const Program failing(api, "template <class T> __global__ void k(T*) {}");
  api.nvrtcAddNameExpression(failing.handle, "k<oops>");
  Print("a name that does not compile", failing.CompileAndDescribe({kArch}));
  Print("its lowered name", failing.Lowered("k<oops>"));
}

void ExerciseMisuse(const CompilerApi& api) {
  const Program program(api, kValueKernel);
  Print("before compiling", program.Describe());
  Print("first compile", program.CompileAndDescribe({kArch, "-DVALUE=1"}));
  if (api.nvrtcGetPCHCreateStatus != nullptr) {
    Print("PCH status", api.nvrtcGetPCHCreateStatus(program.handle));
  }
  Print("second compile", program.CompileAndDescribe({"-arch=compute_80", "-DVALUE=2"}));

  const Program other(api, kKernel);
  Print("compile", other.Compile({kArch}));
  Print("null size", api.nvrtcGetCUBINSize(other.handle, nullptr));
  Print("null buffer", api.nvrtcGetPTX(other.handle, nullptr));
  Print("after null pointers", other.Describe());

  nvrtcProgram none = nullptr;
  Print("null program", api.nvrtcCompileProgram(none, 0, nullptr));
  Print("null source", api.nvrtcCreateProgram(&none, nullptr, "k.cu", 0, nullptr, nullptr));
  Print("null result", api.nvrtcCreateProgram(nullptr, kKernel, "k.cu", 0, nullptr, nullptr));
  Print("destroy nothing", api.nvrtcDestroyProgram(nullptr));
  Print("null options", api.nvrtcCompileProgram(Program(api, kKernel).handle, 1, nullptr));
  Print("negative count", api.nvrtcCompileProgram(Program(api, kKernel).handle, -1, nullptr));

  if (api.nvrtcSetFlowCallback == nullptr) return;
  const Program cancelled(api, kKernel);
  api.nvrtcSetFlowCallback(
      cancelled.handle, [](void*, void*) { return 1; }, nullptr);
  Print("cancelled", cancelled.Compile({kArch}));
}

struct Input {
  nvJitLinkInputType type;
  std::string data;
  bool as_file = false;
};

// `afterwards` runs on the completed link.
void Link(const CompilerApi& api, const std::string& what, Options options,
          const std::vector<Input>& inputs,
          const std::function<int(nvJitLinkHandle)>& afterwards = nullptr) {
  nvJitLinkHandle link = nullptr;
  int status = api.nvJitLinkCreate(&link, options.size(), options.data());
  std::string outcome = "create " + std::to_string(status);
  if (status != 0) return Print(what, outcome);
  for (const Input& input : inputs) {
    if (input.as_file) Write("input file", input.data);
    status = input.as_file ? api.nvJitLinkAddFile(link, input.type, "input file")
                           : api.nvJitLinkAddData(link, input.type, input.data.data(),
                                                  input.data.size(), "input");
    outcome += " add " + std::to_string(status);
  }
  if (status == 0) outcome += " complete " + std::to_string(status = api.nvJitLinkComplete(link));
  if (afterwards) outcome += " then " + std::to_string(afterwards(link));
  if (status == 0 && options.back() == std::string("-ptx")) {
    const Output ptx(api.nvJitLinkGetLinkedPtxSize, api.nvJitLinkGetLinkedPtx, link);
    outcome += " ptx " + ptx.Hash();
  } else if (status == 0) {
    outcome +=
        " " + Output(api.nvJitLinkGetLinkedCubinSize, api.nvJitLinkGetLinkedCubin, link).Hash();
  }
  outcome +=
      " errors " + Output(api.nvJitLinkGetErrorLogSize, api.nvJitLinkGetErrorLog, link).Text();
  outcome += " info " +
             Output(api.nvJitLinkGetInfoLogSize, api.nvJitLinkGetInfoLog, link).TextWithoutSizes();
  Print(what, outcome + " destroy " + std::to_string(api.nvJitLinkDestroy(&link)));
}

Input Build(const CompilerApi& api, const char* source, nvJitLinkInputType type) {
  const Program program(api, source);
  if (type == NVJITLINK_INPUT_LTOIR) {
    program.Compile({kArch, "-dlto"});
    return {type, program.LtoIr().Data()};
  }
  program.Compile({kArch, "-rdc=true"});
  return {type, (type == NVJITLINK_INPUT_PTX ? program.Ptx() : program.Cubin()).Data()};
}

}  // namespace

std::string DescribeCompile(const CompilerApi& api, const std::string& source,
                            const Options& options, const char* name) {
  return Program(api, source, name).CompileAndDescribe(options);
}

void ExerciseNvrtc(const CompilerApi& api) {
  ExerciseOptions(api);
  ExerciseSources(api);
  ExerciseNames(api);
  ExerciseMisuse(api);
}

// As jitify2 does: each failure names a header, which the next attempt has in memory.
void FindHeadersByFailing(const CompilerApi& api) {
  const std::string source = std::string("#include <first.h>\n") + kValueKernel;
  const std::string name = std::filesystem::current_path() / "kernel.cu";
  const Options names = {"first.h", "second.h"};
  const Options texts = {"#include \"second.h\"", "#define VALUE 1"};
  for (const int known : {0, 1, 2}) {
    const Program program(api, source, name.c_str(), {texts.begin(), texts.begin() + known},
                          {names.begin(), names.begin() + known});
    Print("attempt", program.CompileAndDescribe({kArch}));
  }
}

void ExerciseNvJitLink(const CompilerApi& api) {
  const Input ir_caller = Build(api, kCaller, NVJITLINK_INPUT_LTOIR);
  const Input ir_callee = Build(api, kCallee, NVJITLINK_INPUT_LTOIR);
  const Input ptx_caller = Build(api, kCaller, NVJITLINK_INPUT_PTX);
  const Input ptx_callee = Build(api, kCallee, NVJITLINK_INPUT_PTX);
  const Input cubin_callee = Build(api, kCallee, NVJITLINK_INPUT_CUBIN);
  const Input ptx = Build(api, kKernel, NVJITLINK_INPUT_PTX);
  Input bad_ptx = ptx;
  bad_ptx.data.replace(bad_ptx.data.find("ret;"), 3, "oops");
  // NVJITLINK_INPUT_ANY, which older headers lack.
  const auto any_input = std::bit_cast<nvJitLinkInputType>(10);

  Link(api, "LTO", {kArch, "-lto"}, {ir_caller, ir_callee});
  Link(api, "LTO to PTX", {kArch, "-lto", "-ptx"}, {ir_caller, ir_callee});
  Link(api, "LTO with PTX", {kArch, "-lto"}, {ptx_callee, ir_caller});
  Link(api, "one PTX", {kArch}, {ptx});
  Link(api, "PTX with its NUL uncounted", {kArch},
       {{ptx.type, ptx.data.substr(0, ptx.data.size() - 1)}});
  Link(api, "two PTX", {kArch}, {ptx_caller, ptx_callee});
  Link(api, "PTX and a cubin", {kArch}, {ptx_caller, cubin_callee});
  Link(api, "files", {kArch},
       {{ptx.type, ptx_caller.data, true}, {any_input, cubin_callee.data, true}});
  Link(api, "a link that talks", {kArch, "-verbose"}, {cubin_callee});

  Link(api, "bad PTX", {kArch}, {ptx_callee, bad_ptx});
  Link(api, "PTX for a later target", {"-arch=sm_75"}, {ptx});
  Link(api, "the wrong type", {kArch}, {ptx_caller, {NVJITLINK_INPUT_CUBIN, ptx_callee.data}});
  Link(api, "an undefined function", {kArch}, {ptx_caller});
  Link(api, "LTO-IR without -lto", {kArch}, {ir_caller, ir_callee});
  Link(api, "-lto without LTO-IR", {kArch, "-lto"}, {ptx});
  Link(api, "no input", {kArch}, {});
  Link(api, "an unknown option", {kArch, "-nonsense"}, {});
  Link(api, "no target", {"-lto"}, {});

  size_t size = 0;
  Link(api, "PTX of a link to a cubin", {kArch}, {ptx},
       [&](nvJitLinkHandle link) { return api.nvJitLinkGetLinkedPtxSize(link, &size); });
  if (IsEarlyRelease(api)) return;
  Link(api, "a missing file", {kArch}, {ptx},
       [&](nvJitLinkHandle link) { return api.nvJitLinkAddFile(link, ptx.type, "missing"); });
}

}  // namespace conformance
