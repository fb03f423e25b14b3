#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/link/link_library.h"
#include "server/worker/product.h"

namespace cubind::worker {

// One build of nvJitLink, as a worker uses it.
class Linker {
 public:
  // Loads the library and warms it up.
  static absl::StatusOr<Linker> Load(const std::string& path);

  Product Link(const Job& job, std::vector<std::string> inputs) const;

  // 0 for releases too old to tell.
  int version() const { return library_.version(); }

 private:
  explicit Linker(void* library) : library_(library) {}

  linking::LinkLibrary library_;
};

}  // namespace cubind::worker
