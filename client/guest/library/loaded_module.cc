#include "client/guest/library/loaded_module.h"

#include <mutex>
#include <vector>

#include "base/plain/strings.h"
#include "client/guest/library/checks.h"
#include "cubind/module.h"

namespace cubind {
namespace {

constexpr char kNamingAdvice[] =
    "; declare it extern \"C\", or give its C++ name to Source::NameExpression";

}  // namespace

LoadedModule::LoadedModule(const Binary& binary, CUdevice device)
    : api_(DriverOrThrow()), binary_(binary), device_(device) {
  if (binary_.format() == Format::kLtoIr) {
    throw Error(ErrorCode::kInvalidArgument, "LTO-IR cannot be loaded; put it in a cubind::Link");
  }
  claim_.Claim();
  const CUresult result = api_.library_load_data(&library_, binary_.data().c_str(), nullptr,
                                                 nullptr, 0, nullptr, nullptr, 0);
  if (result != CUDA_SUCCESS) {
    throw Error(ErrorCode::kDriver,
                Concat("cannot load the code for ", binary_.target(), ": ", api_.Describe(result)));
  }
}

LoadedModule::~LoadedModule() {
  if (DriverApi::IsUsable()) api_.library_unload(library_);
}

LoadedKernel& LoadedModule::FindKernel(const std::string& name) {
  if (claim_.inherited()) ThrowInherited("this module");
  {
    const std::shared_lock lock(mutex_);
    if (const auto known = kernels_.find(name); known != kernels_.end()) return *known->second;
  }
  CUkernel handle = nullptr;
  const CUresult result = api_.library_get_kernel(&handle, library_, SymbolOf(name).c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    throw Error(ErrorCode::kNotFound,
                Concat("the module has no kernel ", name, ListKernels(), kNamingAdvice));
  }
  if (result != CUDA_SUCCESS) {
    throw Error(ErrorCode::kDriver, Concat("cannot load the kernel ", name, ", built for ",
                                           binary_.target(), ": ", api_.Describe(result)));
  }
  auto kernel = std::make_unique<LoadedKernel>(api_, handle, name, device_);
  const std::lock_guard lock(mutex_);
  return *kernels_.try_emplace(name, std::move(kernel)).first->second;
}

void* LoadedModule::FindVariable(const std::string& name, size_t size) const {
  if (claim_.inherited()) ThrowInherited("this module");
  EnsureContext(api_, device_);
  const char* symbol = SymbolOf(name).c_str();
  CUdeviceptr address = 0;
  size_t real_size = 0;
  CUresult result = api_.library_get_managed(&address, &real_size, library_, symbol);
  if (result != CUDA_SUCCESS) {
    result = api_.library_get_global(&address, &real_size, library_, symbol);
  }
  if (result == CUDA_ERROR_NOT_FOUND) {
    throw Error(ErrorCode::kNotFound, Concat("the module has no variable ", name, kNamingAdvice));
  }
  if (result != CUDA_SUCCESS) {
    throw Error(ErrorCode::kDriver,
                Concat("cannot find the variable ", name, ": ", api_.Describe(result)));
  }
  if (real_size != size) {
    throw Error(ErrorCode::kInvalidArgument,
                Concat("the variable ", name, " has ", real_size,
                       " bytes, but was asked for as a type of ", size));
  }
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void LoadedModule::Copy(void* to, const void* from, size_t size, CUstream stream) const {
  if (claim_.inherited()) ThrowInherited("this module");
  EnsureContext(api_, device_);
  CUresult result = api_.memcpy_async(reinterpret_cast<CUdeviceptr>(to),
                                      reinterpret_cast<CUdeviceptr>(from), size, stream);
  if (result == CUDA_SUCCESS) result = api_.stream_synchronize(stream);
  if (result != CUDA_SUCCESS) {
    throw Error(ErrorCode::kDriver, Concat("cannot copy a variable: ", api_.Describe(result)));
  }
}

const std::string& LoadedModule::SymbolOf(const std::string& name) const {
  const auto lowered = binary_.lowered_names().find(name);
  return lowered == binary_.lowered_names().end() ? name : lowered->second;
}

// Empty if the driver cannot tell.
std::string LoadedModule::ListKernels() const {
  unsigned count = 0;
  if (api_.library_get_kernel_count == nullptr || api_.library_enumerate_kernels == nullptr ||
      api_.kernel_get_name == nullptr ||
      api_.library_get_kernel_count(&count, library_) != CUDA_SUCCESS || count == 0) {
    return "";
  }
  std::vector<CUkernel> handles(count);
  if (api_.library_enumerate_kernels(handles.data(), count, library_) != CUDA_SUCCESS) return "";
  std::vector<std::string> names;
  for (CUkernel handle : handles) {
    const char* name = nullptr;
    if (api_.kernel_get_name(&name, handle) == CUDA_SUCCESS) names.emplace_back(name);
  }
  return Concat(" (it has ", Join(names, ", "), ")");
}

UntypedKernel Module::UntypedKernel(const std::string& name) const {
  return abi1::UntypedKernel({impl_, &impl_->FindKernel(name)});
}

UntypedKernel Module::CheckedKernel(const std::string& name,
                                    std::initializer_list<size_t> sizes) const {
  abi1::UntypedKernel kernel = UntypedKernel(name);
  kernel.kernel_->CheckParameters(sizes);
  return kernel;
}

void* Module::AddressOf(const std::string& name, size_t size) const {
  return impl_->FindVariable(name, size);
}

void Module::Copy(void* to, const void* from, size_t size, CUstream_st* stream) const {
  impl_->Copy(to, from, size, stream);
}

const Binary& Module::binary() const { return impl_->binary(); }

}  // namespace cubind
