// What the examples share: device memory through the CUDA runtime, and a way to end.
#pragma once

#include <cubind/cubind.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

inline void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) : size_(values.size()) {
    void* memory = nullptr;
    Check(cudaMalloc(&memory, size_ * sizeof(T)));
    memory_.reset(memory);
    Check(cudaMemcpy(memory, values.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
    Check(cudaDeviceSynchronize());
  }
  explicit DeviceArray(size_t size) : DeviceArray(std::vector<T>(size)) {}

  T* data() const { return static_cast<T*>(memory_.get()); }

  // Waits for the device.
  std::vector<T> ToHost() const {
    std::vector<T> values(size_);
    Check(cudaDeviceSynchronize());
    Check(cudaMemcpy(values.data(), data(), size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  size_t size_;
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
};

// Small whole numbers, on which floating-point arithmetic is exact in any order.
template <typename T>
std::vector<T> Numbers(int count, int period) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<T>(i % period);
  return values;
}

// This machine's GPU, or an H100 where there is none.
inline std::string Target() { return cubind::HasGpu() ? cubind::CurrentTarget() : "sm_90"; }

// For a machine with no GPU.
inline void BuildOnly(const cubind::Client& client, const std::string& what,
                      const cubind::Program& program) {
  const cubind::Binary cubin = client.Compile(program, Target());
  std::printf("%s: built %zu bytes for %s; skipped the launch, as there is no GPU\n", what.c_str(),
              cubin.data().size(), cubin.target().c_str());
}

template <typename T>
void ExpectEqual(const std::string& what, const T& from_gpu, const T& from_cpu) {
  if (from_gpu != from_cpu) throw std::runtime_error(what + ": the GPU and the CPU disagree");
  std::printf("%s: matches the CPU\n", what.c_str());
}

// Runs an example, and returns its exit code.
template <typename Body>
int Run(Body body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace example
