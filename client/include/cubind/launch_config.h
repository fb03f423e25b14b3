#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "cubind/export.h"

// What cudaStream_t and CUstream point to.
struct CUstream_st;

namespace cubind {
inline namespace abi1 {

// The shape of a grid, block or cluster: one to three integers, or a dim3.
struct Dim3 {
  template <typename X, typename Y = int, typename Z = int,
            typename = std::enable_if_t<std::is_integral_v<X>>>
  constexpr Dim3(X width, Y height = 1, Z depth = 1)
      : x(Narrow(width)), y(Narrow(height)), z(Narrow(depth)) {}

  template <typename Shape, typename = decltype(std::declval<Shape>().z)>
  constexpr Dim3(const Shape& shape) : Dim3(shape.x, shape.y, shape.z) {}

  unsigned x;
  unsigned y;
  unsigned z;

 private:
  // A size that does not fit becomes one that the driver refuses, never a smaller one.
  template <typename Integer>
  static constexpr unsigned Narrow(Integer value) {
    const auto wide = static_cast<unsigned long long>(value);
    return wide > ~0U ? ~0U : static_cast<unsigned>(wide);
  }
};

class LaunchConfig {
 public:
  // The grid counts blocks, and the block threads.
  constexpr LaunchConfig(Dim3 grid, Dim3 block) : grid_(grid), block_(block) {}

  // Takes a cudaStream_t or a CUstream. Without one, the launch is on the legacy default stream.
  constexpr LaunchConfig& Stream(CUstream_st* stream) {
    stream_ = stream;
    return *this;
  }

  // Dynamic shared memory for each block, up to all that the device has.
  constexpr LaunchConfig& SharedMemory(std::size_t bytes) {
    shared_bytes_ = bytes;
    return *this;
  }

  // Groups blocks into clusters of this shape, which must divide the grid. Needs sm_90 or newer.
  constexpr LaunchConfig& Cluster(Dim3 blocks) {
    cluster_ = blocks;
    has_cluster_ = true;
    return *this;
  }

  // Lets the whole grid synchronise. It may have at most MaxResidentBlocks() blocks.
  constexpr LaunchConfig& Cooperative() {
    cooperative_ = true;
    return *this;
  }

  // Programmatic dependent launch: the kernel may start before the one ahead of it in the stream
  // has ended, and calls cudaGridDependencySynchronize() to wait for it. Needs sm_90 or newer.
  constexpr LaunchConfig& ProgrammaticDependent() {
    programmatic_ = true;
    return *this;
  }

  // In place of the stream's priority. Lower numbers go first.
  constexpr LaunchConfig& Priority(int priority) {
    priority_ = priority;
    has_priority_ = true;
    return *this;
  }

  // Any others, as an array of CUlaunchAttribute or cudaLaunchAttribute. It is read at each launch.
  template <typename Attribute>
  constexpr LaunchConfig& Attributes(const Attribute* attributes, std::size_t count) {
    static_assert(sizeof(Attribute) == 72 && std::is_enum_v<decltype(attributes->id)>,
                  "an attribute is a CUlaunchAttribute or a cudaLaunchAttribute");
    attributes_ = attributes;
    attribute_count_ = count;
    return *this;
  }

 private:
  friend class internal::LoadedKernel;

  Dim3 grid_;
  Dim3 block_;
  Dim3 cluster_ = 1;
  bool has_cluster_ = false;
  bool cooperative_ = false;
  bool programmatic_ = false;
  bool has_priority_ = false;
  int priority_ = 0;
  std::size_t shared_bytes_ = 0;
  CUstream_st* stream_ = nullptr;
  const void* attributes_ = nullptr;
  std::size_t attribute_count_ = 0;
};

}  // namespace abi1
}  // namespace cubind
