#pragma once

#include <future>
#include <memory>
#include <utility>

#include "cubind/binary.h"
#include "cubind/future.h"
#include "cubind/module.h"
#include "cubind/program.h"

namespace cubind {

struct BuildSpec;
namespace v1 {
class Result;
}

// The library's way into the private parts of the public classes.
struct abi1::internal::Access {
  template <typename Public>
  static const auto& ImplOf(const Public& object) {
    return object.impl_;
  }

  // A request for the program, with no target yet.
  static BuildSpec SpecOf(const Program& program);

  // Takes the bytes out of a result that succeeded.
  static Binary MakeBinary(v1::Result& result);

  static Module MakeModule(std::shared_ptr<LoadedModule> loaded) {
    return Module(std::move(loaded));
  }

  template <typename T>
  static Future<T> MakeFuture(std::shared_ptr<const std::shared_future<T>> result) {
    return Future<T>(std::move(result));
  }
};

using abi1::internal::Access;

}  // namespace cubind
