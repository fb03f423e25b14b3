#pragma once

#include <nvJitLink.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/worker/product.h"

namespace cubind::worker {

// One build of nvJitLink.
class Linker {
 public:
  // Loads the library, finds out which options it takes, and warms it up.
  static absl::StatusOr<Linker> Load(const std::string& path);

  // Unlike nvJitLink, this fails when an input is dropped or a symbol is defined twice.
  Product Link(const Job& job, std::vector<std::string> inputs) const;

  // 0 for releases too old to tell.
  int version() const { return version_; }

 private:
  absl::Status BindFunctions(void* library);
  Product Run(const std::vector<std::string>& options, const std::vector<std::string>& inputs,
              bool to_ptx, const std::function<std::string(size_t)>& explain_refusal) const;

  // Written out, since the header wraps each of these in a versioned inline function.
  template <typename... Parameters>
  using Function = nvJitLinkResult (*)(nvJitLinkHandle, Parameters...);

  nvJitLinkResult (*create_)(nvJitLinkHandle*, uint32_t, const char**) = nullptr;
  nvJitLinkResult (*destroy_)(nvJitLinkHandle*) = nullptr;
  Function<nvJitLinkInputType, const void*, size_t, const char*> add_ = nullptr;
  Function<> complete_ = nullptr;
  Function<size_t*> cubin_size_ = nullptr;
  Function<void*> cubin_ = nullptr;
  Function<size_t*> ptx_size_ = nullptr;
  Function<char*> ptx_ = nullptr;
  Function<size_t*> error_log_size_ = nullptr;
  Function<char*> error_log_ = nullptr;
  Function<size_t*> info_log_size_ = nullptr;
  Function<char*> info_log_ = nullptr;

  int version_ = 0;
  bool takes_no_cache_ = false;
};

}  // namespace cubind::worker
