#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "cubind/binary.h"
#include "cubind/export.h"
#include "cubind/kernel.h"

namespace cubind {
inline namespace abi1 {

template <typename T>
class Variable;

// Code that is loaded into the driver. Copies share it, and it is unloaded when the last copy,
// kernel and variable are gone. Thread-safe.
//
// A `name` is a symbol, as extern "C" gives, or one of the source's name expressions.
class CUBIND_EXPORT Module {
 public:
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

  // Throws if the kernel's parameters differ from these in number or size. Drivers older than
  // CUDA 12.4 do not tell them, and then nothing is checked.
  template <typename... Parameters>
  abi1::Kernel<Parameters...> Kernel(const std::string& name) const {
    return abi1::Kernel<Parameters...>(CheckedKernel(name, {sizeof(Parameters)...}));
  }

  abi1::UntypedKernel UntypedKernel(const std::string& name) const;

  // The current device's copy of a __device__, __constant__ or __managed__ variable. Throws
  // unless it has the size of T. For an array, T is a std::array.
  template <typename T>
  abi1::Variable<T> Variable(const std::string& name) const {
    return abi1::Variable<T>(*this, static_cast<T*>(AddressOf(name, sizeof(T))));
  }

  // What was loaded, as the service first gave it.
  const Binary& binary() const;

 private:
  friend struct internal::Access;
  template <typename T>
  friend class abi1::Variable;
  explicit Module(std::shared_ptr<internal::LoadedModule> impl) : impl_(std::move(impl)) {}

  abi1::UntypedKernel CheckedKernel(const std::string& name,
                                    std::initializer_list<std::size_t> sizes) const;
  void* AddressOf(const std::string& name, std::size_t size) const;
  void Copy(void* to, const void* from, std::size_t size, CUstream_st* stream) const;

  std::shared_ptr<internal::LoadedModule> impl_;
};

// A variable in a device's memory. It keeps its module loaded.
template <typename T>
class Variable {
  static_assert(std::is_trivially_destructible_v<T> && !std::is_array_v<T>,
                "a variable is copied byte for byte; for an array, use std::array");

 public:
  // Each copies after the work that is queued on `stream`, and returns when the copy is done.
  void Write(const T& value, CUstream_st* stream = nullptr) const {
    module_.Copy(address_, std::addressof(value), sizeof(T), stream);
  }
  T Read(CUstream_st* stream = nullptr) const {
    T value{};
    module_.Copy(std::addressof(value), address_, sizeof(T), stream);
    return value;
  }

  // A device pointer, for kernels and for cudaMemcpyAsync.
  T* address() const { return address_; }

 private:
  friend class Module;
  Variable(const Module& owner, T* address) : module_(owner), address_(address) {}

  Module module_;
  T* address_;
};

}  // namespace abi1
}  // namespace cubind
