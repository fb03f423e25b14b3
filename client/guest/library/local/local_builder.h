#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/plain/toolkit_search.h"
#include "client/wire/order.h"

namespace cubind {

// Builds one Client's programs in this process. All clients' results are kept in its memory, and
// nowhere else. Thread-safe.
class LocalBuilder {
 public:
  LocalBuilder(std::string pin, std::vector<std::string> library_folders)
      : pin_(std::move(pin)), library_folders_(std::move(library_folders)) {}

  // A result's origin is kCompiled, or kCache if it was in memory.
  std::vector<Built> Build(const Order& order, const Work& work);

 private:
  const ToolchainLayout& ToolkitFor(const Order& order, const Work& work);

  const std::string pin_;
  const std::vector<std::string> library_folders_;

  std::mutex mutex_;
  // Found once.
  std::vector<ToolchainLayout> toolkits_;
};

}  // namespace cubind
