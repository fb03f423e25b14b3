#pragma once

#include <future>
#include <memory>
#include <utility>

#include "client/wire/order.h"
#include "cubind/binary.h"
#include "cubind/future.h"
#include "cubind/module.h"
#include "cubind/program.h"

namespace cubind {

struct Program::Impl {
  Work work;
};

// The library's way into the private parts of the public classes.
struct abi1::internal::Access {
  using ProgramImpl = Program::Impl;

  template <typename Public>
  static const auto& ImplOf(const Public& object) {
    return object.impl_;
  }

  static const Work& WorkOf(const Program& program) { return program.impl_->work; }

  // Of a result that succeeded.
  static Binary MakeBinary(Built built);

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
