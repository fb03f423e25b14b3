#include "cubind/client.h"

#include "base/plain/library_folders.h"
#include "client/guest/library/access.h"
#include "client/guest/library/builder.h"
#include "client/guest/library/checks.h"
#include "client/guest/library/driver/process_claim.h"
#include "client/guest/library/loaded_module.h"
#include "client/guest/library/module_cache.h"
#include "client/guest/library/request_pool.h"

namespace cubind {
namespace {

std::string TargetOfDevice(int device) {
  return Concat("sm_", DriverOrThrow().ArchitectureOf(device));
}

// "native" stands for this thread's current device.
Order OrderToCompile(const std::vector<std::string>& targets, Format format) {
  if (targets.empty()) throw Error(ErrorCode::kInvalidArgument, "no target was given");
  Order order{.targets = targets, .format = format, .working_directory = WorkingDirectory()};
  for (std::string& target : order.targets) {
    if (Lowered(target) != "native") continue;
    target = CurrentTarget();
    order.driver_version = DriverOrThrow().version;
  }
  return order;
}

Order OrderToLoad(int device) {
  return {.targets = {TargetOfDevice(device)},
          .options_may_aim = true,
          .driver_version = DriverOrThrow().version,
          .working_directory = WorkingDirectory()};
}

}  // namespace

class Client::Impl {
 public:
  // `caller` is an address in the library or program that makes the client.
  Impl(const ClientOptions& options, const void* caller)
      : builder_(options, LibraryFolders(caller)), pool_(options.max_threads) {
    if (options.max_threads < 1) {
      throw Error(ErrorCode::kInvalidArgument, "ClientOptions::max_threads must be at least 1");
    }
  }

  // Every use begins here.
  Impl& Enter() {
    if (!claim_.Claim()) ThrowInherited("this client");
    return *this;
  }

  std::vector<Binary> Compile(const Order& order, const Program& program) {
    std::vector<Binary> binaries;
    for (Built& built : builder_.Build(order, Access::WorkOf(program))) {
      binaries.push_back(Access::MakeBinary(std::move(built)));
    }
    return binaries;
  }

  // Without an order, it makes this thread's, but only if the program must be built.
  Module Load(const Program& program, int device, const Order* order) {
    const ModuleCache::Key key(program, device);
    ModuleCache::Entry entry = modules_.Find(key);
    if (entry.loaded != nullptr && !entry.may_change) {
      return Access::MakeModule(std::move(entry.loaded));
    }
    Built built = std::move(
        builder_.Build(order != nullptr ? *order : OrderToLoad(device), Access::WorkOf(program))
            .at(0));
    entry.may_change = built.may_change;
    const Binary binary = Access::MakeBinary(std::move(built));
    if (entry.loaded == nullptr || !HaveSameCode(entry.loaded->binary(), binary)) {
      entry.loaded = MakeSharedInProcess<LoadedModule>(binary, device);
    }
    return Access::MakeModule(modules_.Insert(key, std::move(entry)));
  }

  // Calls `prepare` now, and the function that it returns on the pool. What either throws goes
  // to the future.
  template <typename T, typename Prepare>
  Future<T> Start(Prepare prepare) {
    auto promise = std::make_shared<std::promise<T>>();
    auto result = std::make_shared<const std::shared_future<T>>(promise->get_future());
    try {
      pool_.Add(
          [promise, work = prepare()] {
            try {
              promise->set_value(work());
            } catch (...) {
              promise->set_exception(std::current_exception());
            }
          },
          result);
    } catch (const Error&) {
      promise->set_exception(std::current_exception());
    }
    return Access::MakeFuture<T>(std::move(result));
  }

  void UnloadUnused() { modules_.RemoveUnused(); }

  const ProcessClaim& claim() const { return claim_; }

 private:
  ProcessClaim claim_;
  Builder builder_;
  ModuleCache modules_;
  // Last, so that its requests end before what they use is destroyed.
  RequestPool pool_;
};

Client::Client() : impl_(MakeSharedInProcess<Impl>(ClientOptions{}, __builtin_return_address(0))) {}

Client::Client(const ClientOptions& options)
    : impl_(MakeSharedInProcess<Impl>(options, __builtin_return_address(0))) {}

Module Client::Load(const Program& program) const {
  Impl& impl = impl_->Enter();
  return impl.Load(program, DriverOrThrow().CurrentDevice(), nullptr);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it overloads a member.
Module Client::Load(const Binary& binary) const {
  return Access::MakeModule(
      MakeSharedInProcess<LoadedModule>(binary, DriverOrThrow().CurrentDevice()));
}

Binary Client::Compile(const Program& program, const std::string& target, Format format) const {
  return CompileForTargets(program, {target}, format).at(0);
}

std::vector<Binary> Client::CompileForTargets(const Program& program,
                                              const std::vector<std::string>& targets,
                                              Format format) const {
  return impl_->Enter().Compile(OrderToCompile(targets, format), program);
}

Future<Module> Client::LoadAsync(const Program& program) const {
  Impl& impl = impl_->Enter();
  return impl.Start<Module>([&] {
    const int device = DriverOrThrow().CurrentDevice();
    return [&impl, program, device, order = OrderToLoad(device)] {
      return impl.Load(program, device, &order);
    };
  });
}

Future<Binary> Client::CompileAsync(const Program& program, const std::string& target,
                                    Format format) const {
  Impl& impl = impl_->Enter();
  return impl.Start<Binary>([&] {
    return [&impl, program, order = OrderToCompile({target}, format)] {
      return impl.Compile(order, program).at(0);
    };
  });
}

void Client::UnloadUnused() const { impl_->Enter().UnloadUnused(); }

bool abi1::HasGpu() { return DriverApi::Get().problem.empty(); }

std::string abi1::CurrentTarget() { return TargetOfDevice(DriverOrThrow().CurrentDevice()); }

int abi1::internal::ProcessToken() { return ForkGeneration(); }

}  // namespace cubind
