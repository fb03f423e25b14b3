#pragma once

// Marks what libcubind.so exports. All of it is in the inline namespace `abi1`, which the
// library's version script names. What is in a namespace `internal` is not for callers.
#define CUBIND_EXPORT __attribute__((visibility("default")))

namespace cubind {
inline namespace abi1 {
namespace internal {

// How the library's own code reaches the private parts of these classes.
struct Access;
class LoadedKernel;
class LoadedModule;

}  // namespace internal
}  // namespace abi1
}  // namespace cubind
