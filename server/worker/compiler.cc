#include "server/worker/compiler.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/cuda/library_identity.h"
#include "base/cuda/options.h"
#include "base/plain/strings.h"
#include "server/worker/job_clock.h"
#include "server/worker/job_process_id.h"
#include "server/worker/shared_library.h"
#include "server/worker/source_warnings.h"
#include "server/worker/virtual_disk.h"

namespace cubind::worker {
namespace {

// Without it, NVRTC opens the driver for its cache, which a forked child cannot use.
constexpr char kNoCache[] = "--no-cache";
// Without it, the process id reaches the output of template kernels.
constexpr char kRandomSeed[] = "-frandom-seed=";
// Address space, not memory. CUB needs 190 MB.
constexpr size_t kPchHeapSize = size_t{768} << 20;

Done::Verdict VerdictOf(nvrtcResult result) {
  switch (result) {
    case NVRTC_SUCCESS:
      return Done::SUCCEEDED;
    case NVRTC_ERROR_COMPILATION:
      return Done::CODE_ERROR;
    case NVRTC_ERROR_INVALID_INPUT:
    case NVRTC_ERROR_INVALID_OPTION:
    case NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID:
      return Done::BAD_INPUT;
    default:
      return Done::FAULT;
  }
}

bool WantsWarnings(const Job& job) {
  return !job.compile().strict() && std::ranges::none_of(job.options(), [](const auto& word) {
    return word == "-w" || word == "--disable-warnings";
  });
}

// `ptx` is null if the compile failed.
std::string OwnWarnings(const Job& job, absl::Span<const std::string> texts,
                        const std::string* ptx) {
  const worker::Compile& unit = job.compile();
  std::string warnings = WarnOfSwallowedLines(unit.name(), texts[0]);
  for (int i = 0; i < unit.header_names_size(); ++i) {
    warnings += WarnOfSwallowedLines(unit.header_names(i), texts[i + 1]);
  }
  if (VirtualDisk* disk = VirtualDisk::Current()) {
    for (const auto& [path, text] : disk->Texts()) warnings += WarnOfSwallowedLines(path, text);
  }
  const bool code_is_expected = std::ranges::none_of(
      job.options(), [](const auto& word) { return absl::EndsWith(word, "-syntax-only"); });
  if (!warnings.empty() || ptx == nullptr || !code_is_expected) return warnings;
  if (ptx->empty() && HasOption(OptionsOf(job), Option::Kind::kPreInclude)) return "";
  return WarnOfNoCode(unit.name(), texts[0], *ptx);
}

}  // namespace

absl::StatusOr<Compiler> Compiler::Load(const std::string& path) {
  // NVRTC opens its builtins by name, and so finds the copy that is already loaded.
  const std::vector<std::string> files = FilesOfLibrary(path);
  if (files.size() < 2)
    return absl::FailedPreconditionError("no libnvrtc-builtins is beside " + path);
  for (const std::string& file : files) CUBIND_RETURN_IF_ERROR(OpenLibrary(file).status());
  CUBIND_ASSIGN_OR_RETURN(void* library, OpenLibrary(path));
  Compiler compiler;
  CUBIND_RETURN_IF_ERROR(compiler.BindFunctions(library));

  int major = 0;
  int minor = 0;
  int count = 0;
  compiler.get_version_(&major, &minor);
  compiler.version_ = major * 1000 + minor * 10;
  compiler.count_architectures_(&count);
  if (count <= 0) return absl::FailedPreconditionError(path + " knows no architecture");
  compiler.architectures_.resize(count);
  compiler.get_architectures_(compiler.architectures_.data());

  const std::string seed = absl::StrCat(kRandomSeed, 1);
  const bool takes_both = compiler.Try({kNoCache, seed}).succeeded();
  compiler.takes_no_cache_ = takes_both || compiler.Try({kNoCache}).succeeded();
  compiler.takes_random_seed_ = takes_both || compiler.Try({seed}).succeeded();
  if (const Product product = compiler.Try({"-dlto"}); !product.succeeded()) {
    return absl::FailedPreconditionError("a trial compile failed: " + product.done.log());
  }
  compiler.makes_pch_ = compiler.TryPch(library);
  return compiler;
}

absl::Status Compiler::BindFunctions(void* library) {
  absl::Status status;
  status.Update(Bind(library, "nvrtcVersion", get_version_));
  status.Update(Bind(library, "nvrtcGetNumSupportedArchs", count_architectures_));
  status.Update(Bind(library, "nvrtcGetSupportedArchs", get_architectures_));
  status.Update(Bind(library, "nvrtcGetErrorString", error_string_));
  status.Update(Bind(library, "nvrtcCreateProgram", create_));
  status.Update(Bind(library, "nvrtcDestroyProgram", destroy_));
  status.Update(Bind(library, "nvrtcAddNameExpression", add_name_));
  status.Update(Bind(library, "nvrtcGetLoweredName", lowered_name_));
  status.Update(Bind(library, "nvrtcCompileProgram", compile_));
  status.Update(Bind(library, "nvrtcGetProgramLogSize", log_size_));
  status.Update(Bind(library, "nvrtcGetProgramLog", log_));
  status.Update(Bind(library, "nvrtcGetCUBINSize", cubin_size_));
  status.Update(Bind(library, "nvrtcGetCUBIN", cubin_));
  status.Update(Bind(library, "nvrtcGetPTXSize", ptx_size_));
  status.Update(Bind(library, "nvrtcGetPTX", ptx_));
  status.Update(Bind(library, "nvrtcGetLTOIRSize", ltoir_size_));
  status.Update(Bind(library, "nvrtcGetLTOIR", ltoir_));
  Bind(library, "nvrtcGetOptiXIRSize", optix_ir_size_).IgnoreError();
  Bind(library, "nvrtcGetTileIRSize", tile_ir_size_).IgnoreError();
  return status;
}

Product Compiler::Try(const std::vector<std::string>& options, worker::Compile::Pch pch) const {
  Job job;
  job.set_target(absl::StrCat("sm_", architectures_.front()));
  job.mutable_options()->Add(options.begin(), options.end());
  job.mutable_compile()->set_name("trial.cu");
  job.mutable_compile()->set_pch(pch);
  job.mutable_compile()->add_header_names("trial.h");
  return Compile(job, {"#include \"trial.h\"\n__global__ void trial(Value* x) { *x *= 2; }",
                       "using Value = float;"});
}

// This also makes NVRTC reserve its heap for them, which all workers then have at one address.
bool Compiler::TryPch(void* library) const {
  nvrtcResult (*set_heap_size)(size_t) = nullptr;
  if (!Bind(library, "nvrtcSetPCHHeapSize", set_heap_size).ok()) return false;
  set_heap_size(kPchHeapSize);
  const UniqueFd file(memfd_create("trial", MFD_CLOEXEC));
  const VirtualDisk disk(nullptr, "/", file.get());
  return Try({}, worker::Compile::CREATE_PCH).succeeded() && lseek(file.get(), 0, SEEK_END) > 0;
}

std::string Compiler::UnreturnableOutput(nvrtcProgram program) const {
  const auto has = [&](auto* get_size) {
    size_t size = 0;
    return get_size != nullptr && get_size(program, &size) == NVRTC_SUCCESS && size > 1;
  };
  if (has(optix_ir_size_)) return "OptiX IR (--optix-ir)";
  return has(tile_ir_size_) ? "Tile IR (--enable-tile, --tile-only)" : "";
}

std::vector<std::string> Compiler::OptionsFor(const Job& job) const {
  const worker::Compile& unit = job.compile();
  std::vector<std::string> options = {"--gpu-architecture=" + job.target()};
  if (takes_no_cache_) options.emplace_back(kNoCache);
  if (takes_random_seed_ && unit.random_seed() != 0) {
    options.push_back(absl::StrCat(kRandomSeed, unit.random_seed()));
  }
  if (unit.pch() != worker::Compile::NO_PCH) {
    options.push_back(
        absl::StrCat(unit.pch() == worker::Compile::USE_PCH ? "--use-pch=" : "--create-pch=",
                     VirtualDisk::kPchPath));
    options.emplace_back("--pch-messages=false");
  }
  options.insert(options.end(), job.options().begin(), job.options().end());
  return options;
}

Product Compiler::Compile(const Job& job, absl::Span<const std::string> texts) const {
  const worker::Compile& unit = job.compile();
  const std::vector<std::string> options = OptionsFor(job);
  SetJobClock(unit.has_clock() ? std::optional(unit.utc_offset_seconds()) : std::nullopt);
  if (!takes_random_seed_) job_process_id = static_cast<pid_t>(unit.random_seed());
  const absl::Cleanup be_itself = [] { job_process_id = 0; };

  nvrtcProgram program = nullptr;
  nvrtcResult result =
      create_(&program, texts[0].c_str(), unit.name().c_str(), unit.header_names_size(),
              CStrings(texts.subspan(1)).data(), CStrings(unit.header_names()).data());
  if (result != NVRTC_SUCCESS) return Product::Failure(VerdictOf(result), error_string_(result));
  const absl::Cleanup destroy = [&] { destroy_(&program); };
  for (const std::string& expression : unit.name_expressions()) {
    if (result == NVRTC_SUCCESS) result = add_name_(program, expression.c_str());
  }
  if (result == NVRTC_SUCCESS) {
    result = compile_(program, static_cast<int>(options.size()), CStrings(options).data());
  }

  // NVRTC counts a second NUL after what ptxas wrote.
  std::string log =
      unit.strict() ? FetchText(program, log_size_, log_) : FetchLog(program, log_size_, log_);
  if (result != NVRTC_SUCCESS) {
    const bool wants_clock = MayHaveMissedClock(log);
    if (log.empty()) log = error_string_(result);
    if (WantsWarnings(job)) log += OwnWarnings(job, texts, nullptr);
    Product failure = Product::Failure(VerdictOf(result), log);
    failure.done.set_wants_clock(wants_clock);
    // NVRTC still gives the PTX that ptxas refused.
    if (unit.strict()) failure.AddOutput(v1::FORMAT_PTX, FetchText(program, ptx_size_, ptx_));
    return failure;
  }
  if (const std::string output = UnreturnableOutput(program); !output.empty()) {
    return Product::Failure(
        Done::BAD_INPUT, absl::StrCat("these options are refused: with them NVRTC gives ", output,
                                      ", which cubind cannot return"));
  }
  std::string ptx = FetchText(program, ptx_size_, ptx_);
  if (WantsWarnings(job)) log += OwnWarnings(job, texts, &ptx);
  Product product;
  product.done.set_log(std::move(log));
  for (const std::string& expression : unit.name_expressions()) {
    const char* name = nullptr;
    if (lowered_name_(program, expression.c_str(), &name) != NVRTC_SUCCESS) {
      return Product::Failure(Done::CODE_ERROR,
                              absl::StrCat(product.done.log(), "error: the name expression '",
                                           expression, "' names no kernel or variable\n"));
    }
    v1::LoweredName* lowered = product.done.add_lowered_names();
    lowered->set_expression(expression);
    lowered->set_name(name);
  }
  product.AddOutput(v1::FORMAT_CUBIN, FetchBytes(program, cubin_size_, cubin_));
  product.AddOutput(v1::FORMAT_PTX, std::move(ptx));
  product.AddOutput(v1::FORMAT_LTOIR, FetchBytes(program, ltoir_size_, ltoir_));
  return product;
}

}  // namespace cubind::worker
