#include "cubind/client.h"

#include <filesystem>

#include "client/connection.h"
#include "client/library/access.h"
#include "client/library/build_request.h"
#include "client/library/driver.h"
#include "client/library/errors.h"
#include "client/library/loaded_module.h"
#include "client/library/module_cache.h"
#include "client/library/process_claim.h"
#include "client/library/request_pool.h"

namespace cubind {
namespace {

Settings SettingsOf(const ClientOptions& options) {
  Settings settings = Settings::FromEnvironment();
  const auto prefer = [](const auto& given, auto& setting) {
    if (!given.empty()) setting = given;
  };
  prefer(options.server, settings.server);
  prefer(options.token, settings.token);
  prefer(options.server_ca, settings.server_ca);
  prefer(options.client_cert, settings.client_cert);
  prefer(options.client_key, settings.client_key);
  prefer(options.fallback, settings.fallback);
  prefer(options.toolchain, settings.toolchain);
  prefer(options.allow_paths, settings.allow_paths);
  settings.keep_paths |= options.keep_paths;
  return settings;
}

int DeviceOrThrow() { return ValueOrThrow(CurrentDevice(), ErrorCode::kNoGpu); }

// For a request that will run later, when the program may have moved.
BuildSpec InWorkingDirectory(BuildSpec spec) {
  std::error_code ignored;
  spec.working_directory = std::filesystem::current_path(ignored);
  return spec;
}

}  // namespace

class Client::Impl {
 public:
  explicit Impl(const ClientOptions& options)
      : connection_(SettingsOf(options)), pool_(options.max_threads) {}

  // Every use begins here.
  Impl& Enter() {
    if (!claim_.Claim()) ThrowInherited("this client");
    return *this;
  }

  std::vector<Binary> Compile(const BuildSpec& spec) {
    std::vector<Binary> binaries;
    for (v1::Result& result : ValueOrThrow(connection_.Build(spec))) {
      binaries.push_back(BinaryOrThrow(spec, result));
    }
    return binaries;
  }

  // A spec without a target gets this thread's, but only if the server must be asked.
  Module Load(BuildSpec spec, int device) {
    const Digest key = ModuleCache::KeyOf(spec, device);
    const ModuleCache::Entry known = modules_.Find(key);
    if (known.loaded != nullptr && !known.may_change) return Access::MakeModule(known.loaded);

    if (spec.targets.empty()) AimAtCurrentDevice(spec);
    v1::Result result = std::move(ValueOrThrow(connection_.Build(spec)).at(0));
    const Binary binary = BinaryOrThrow(spec, result);
    if (known.loaded != nullptr && HaveSameCode(known.loaded->binary(), binary)) {
      return Access::MakeModule(known.loaded);
    }
    return Access::MakeModule(modules_.Insert(
        key, {MakeSharedInProcess<LoadedModule>(binary, device), result.may_change()}));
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
  Connection connection_;
  ModuleCache modules_;
  // Last, so that its requests end before what they use is destroyed.
  RequestPool pool_;
};

Client::Client() : Client(ClientOptions{}) {}

Client::Client(const ClientOptions& options) {
  if (options.max_threads < 1) {
    throw Error(ErrorCode::kInvalidArgument, "ClientOptions::max_threads must be at least 1");
  }
  impl_ = MakeSharedInProcess<Impl>(options);
}

Module Client::Load(const Program& program) const {
  Impl& impl = impl_->Enter();
  return impl.Load(Access::SpecOf(program), DeviceOrThrow());
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it overloads a member.
Module Client::Load(const Binary& binary) const {
  return Access::MakeModule(MakeSharedInProcess<LoadedModule>(binary, DeviceOrThrow()));
}

Binary Client::Compile(const Program& program, const std::string& target, Format format) const {
  return CompileForTargets(program, {target}, format).at(0);
}

std::vector<Binary> Client::CompileForTargets(const Program& program,
                                              const std::vector<std::string>& targets,
                                              Format format) const {
  return impl_->Enter().Compile(SpecToCompile(program, targets, format));
}

Future<Module> Client::LoadAsync(const Program& program) const {
  Impl& impl = impl_->Enter();
  return impl.Start<Module>([&] {
    BuildSpec spec = InWorkingDirectory(Access::SpecOf(program));
    AimAtCurrentDevice(spec);
    return [&impl, spec = std::move(spec), device = DeviceOrThrow()] {
      return impl.Load(spec, device);
    };
  });
}

Future<Binary> Client::CompileAsync(const Program& program, const std::string& target,
                                    Format format) const {
  Impl& impl = impl_->Enter();
  return impl.Start<Binary>([&] {
    return [&impl, spec = InWorkingDirectory(SpecToCompile(program, {target}, format))] {
      return impl.Compile(spec).at(0);
    };
  });
}

void Client::UnloadUnused() const { impl_->Enter().UnloadUnused(); }

bool abi1::HasGpu() { return CurrentDeviceArch().ok(); }

std::string abi1::CurrentTarget() {
  return ValueOrThrow(CurrentDeviceArch(), ErrorCode::kNoGpu).Name();
}

int abi1::internal::ProcessToken() { return ForkGeneration(); }

}  // namespace cubind
