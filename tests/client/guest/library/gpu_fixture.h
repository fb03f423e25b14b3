#pragma once

#include <string>

#include "examples/example.h"
#include "tests/client/guest/library/fixture.h"

namespace cubind {

inline Source KernelSource(const std::string& parameters, const std::string& body,
                           const std::string& before = "") {
  return {"k.cu", before + "\nextern \"C\" __global__ void k(" + parameters + ") {" + body + "}"};
}

inline Source Storing(const std::string& value) {
  return KernelSource("int* out", "*out = " + value + ";");
}

inline int Stored(const Kernel<int*>& kernel, const LaunchConfig& config = {1, 1}) {
  const example::DeviceArray<int> out(1);
  kernel.Launch(config, out.data());
  return out.ToHost()[0];
}

inline int Stored(const Module& loaded) { return Stored(loaded.Kernel<int*>("k")); }

inline int DeviceAttribute(cudaDeviceAttr attribute) {
  int value = 0;
  example::Check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

class GpuTest : public LibraryTest {
 protected:
  void SetUp() override {
    if (!HasGpu()) GTEST_SKIP() << "this machine has no GPU";
  }
};

}  // namespace cubind
