#include "client/library/build_request.h"

#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/options.h"
#include "client/library/access.h"
#include "client/library/driver.h"
#include "client/library/errors.h"

namespace cubind {
namespace {

v1::Format WireFormat(Format format) {
  if (format == Format::kCubin) return v1::FORMAT_CUBIN;
  if (format == Format::kPtx) return v1::FORMAT_PTX;
  return format == Format::kLtoIr ? v1::FORMAT_LTOIR : v1::FORMAT_UNSPECIFIED;
}

std::optional<Arch> TargetIn(const std::vector<std::string>& options) {
  return ValueOrThrow(TargetOf(ParseOptions(options)));
}

std::optional<Arch> TargetInOptions(const BuildSpec& spec) {
  if (const auto* source = std::get_if<SourceSpec>(&spec.work)) return TargetIn(source->options);
  const auto& link = std::get<LinkSpec>(spec.work);
  std::optional<Arch> target = TargetIn(link.options);
  for (const FragmentSpec& fragment : link.fragments) {
    const auto* source = std::get_if<SourceSpec>(&fragment.content);
    if (!target && source != nullptr) target = TargetIn(source->options);
  }
  return target;
}

// Asks for a toolchain whose output this machine's driver can load.
Arch NativeTarget(BuildSpec& spec) {
  spec.toolchain.set_driver_version(ValueOrThrow(DriverVersion(), ErrorCode::kNoGpu));
  return ValueOrThrow(CurrentDeviceArch(), ErrorCode::kNoGpu);
}

}  // namespace

BuildSpec SpecToCompile(const Program& program, const std::vector<std::string>& targets,
                        Format format) {
  if (targets.empty()) throw Error(ErrorCode::kInvalidArgument, "no target was given");
  BuildSpec spec = Access::SpecOf(program);
  spec.format = WireFormat(format);
  for (const std::string& target : targets) {
    spec.targets.push_back(absl::EqualsIgnoreCase(target, "native")
                               ? NativeTarget(spec)
                               : ValueOrThrow(Arch::Parse(target)));
  }
  return spec;
}

void AimAtCurrentDevice(BuildSpec& spec) {
  const Arch native = NativeTarget(spec);
  spec.targets = {TargetInOptions(spec).value_or(native)};
}

Binary BinaryOrThrow(const BuildSpec& spec, v1::Result& result) {
  if (result.succeeded()) return Access::MakeBinary(result);
  const auto* source = std::get_if<SourceSpec>(&spec.work);
  throw Error(ErrorCode::kBuildFailed,
              absl::StrCat(source != nullptr ? source->name + " does not compile"
                                             : "the fragments do not link",
                           " for ", result.target()),
              result.log());
}

}  // namespace cubind
