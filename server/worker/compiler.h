#pragma once

#include <nvrtc.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/worker/product.h"

namespace cubind::worker {

// One build of NVRTC.
class Compiler {
 public:
  // Loads the library, finds out which options it takes, and warms it up.
  static absl::StatusOr<Compiler> Load(const std::string& path);

  // `texts` has the source, then each header.
  Product Compile(const Job& job, absl::Span<const std::string> texts) const;

  int version() const { return version_; }
  bool makes_pch() const { return makes_pch_; }
  const std::vector<int>& architectures() const { return architectures_; }

 private:
  absl::Status BindFunctions(void* library);
  Product Try(const std::vector<std::string>& options,
              worker::Compile::Pch pch = worker::Compile::NO_PCH) const;
  bool TryPch(void* library) const;
  std::vector<std::string> OptionsFor(const Job& job) const;
  // Says which output of the program cubind has no way to return, if any.
  std::string UnreturnableOutput(nvrtcProgram program) const;

  decltype(&nvrtcVersion) get_version_ = nullptr;
  decltype(&nvrtcGetNumSupportedArchs) count_architectures_ = nullptr;
  decltype(&nvrtcGetSupportedArchs) get_architectures_ = nullptr;
  decltype(&nvrtcGetErrorString) error_string_ = nullptr;
  decltype(&nvrtcCreateProgram) create_ = nullptr;
  decltype(&nvrtcDestroyProgram) destroy_ = nullptr;
  decltype(&nvrtcAddNameExpression) add_name_ = nullptr;
  decltype(&nvrtcGetLoweredName) lowered_name_ = nullptr;
  decltype(&nvrtcCompileProgram) compile_ = nullptr;
  decltype(&nvrtcGetProgramLogSize) log_size_ = nullptr;
  decltype(&nvrtcGetProgramLog) log_ = nullptr;
  decltype(&nvrtcGetCUBINSize) cubin_size_ = nullptr;
  decltype(&nvrtcGetCUBIN) cubin_ = nullptr;
  decltype(&nvrtcGetPTXSize) ptx_size_ = nullptr;
  decltype(&nvrtcGetPTX) ptx_ = nullptr;
  decltype(&nvrtcGetLTOIRSize) ltoir_size_ = nullptr;
  decltype(&nvrtcGetLTOIR) ltoir_ = nullptr;
  // Null in releases that have no such output.
  decltype(&nvrtcGetPTXSize) optix_ir_size_ = nullptr;
  decltype(&nvrtcGetPTXSize) tile_ir_size_ = nullptr;

  int version_ = 0;
  std::vector<int> architectures_;
  bool makes_pch_ = false;
  bool takes_no_cache_ = false;
  bool takes_random_seed_ = false;
};

}  // namespace cubind::worker
