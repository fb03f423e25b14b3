#pragma once

#include <map>
#include <string>

#include "base/plain/environment.h"
#include "tests/support/builds.h"

namespace cubind::test {

inline constexpr char kCaller[] = R"(
extern "C" __device__ float op(float);
extern "C" __global__ void apply(float* x) { x[threadIdx.x] = op(x[threadIdx.x]); })";
inline constexpr char kTwice[] = "extern \"C\" __device__ float op(float x) { return 2 * x; }";

// A file that nvcc made of twice.cu.
inline std::string Prebuilt(const std::string& name) {
  return Contents(absl::StrCat(CUBIND_PREBUILT_FRAGMENTS, "/", name));
}

// False for a toolkit under test that is older than the nvcc of this build.
inline bool LinksPrebuilt() {
  return Environment("CUBIND_TEST_TOOLKIT").empty() ||
         LinkDirectly({Prebuilt("twice.lto.fatbin")}, {"-arch=sm_90", "-lto"}).succeeded;
}

inline DirectResult Relocatable(const std::string& text) {
  return Directly(Text(text, {"-rdc=true"}));
}
inline std::string LtoIr(const std::string& text) { return Directly(Text(text, {"-dlto"})).ltoir; }

// `op` in every compiled form, by file name.
inline std::map<std::string, std::string> EveryKindOfFragment() {
  std::map<std::string, std::string> kinds = {{"op.cubin", Relocatable(kTwice).cubin},
                                              {"op.ptx", Relocatable(kTwice).ptx},
                                              {"op.ltoir", LtoIr(kTwice)}};
  if (!LinksPrebuilt()) return kinds;
  for (const char* name : {"twice.fatbin", "twice.lto.fatbin", "twice.o", "twice.a"}) {
    kinds[name] = Prebuilt(name);
  }
  return kinds;
}

// Names the inputs "input1", "input2" and so on.
inline LinkSpec LinkOf(const Words& inputs, Words options = {}) {
  LinkSpec link{.options = std::move(options)};
  for (const std::string& input : inputs) {
    link.fragments.push_back({absl::StrCat("input", link.fragments.size() + 1), Blob(input)});
  }
  return link;
}

}  // namespace cubind::test
