#pragma once

#include <string>
#include <vector>

#include "client/build_spec.h"
#include "cubind/binary.h"
#include "cubind/program.h"

namespace cubind {

// From the public API's terms to the connection's, and back. Failures are thrown as Errors.

// "native" stands for this thread's current device.
BuildSpec SpecToCompile(const Program& program, const std::vector<std::string>& targets,
                        Format format);

// Aims `spec` at this thread's current device, unless its options name a target.
void AimAtCurrentDevice(BuildSpec& spec);

// Throws kBuildFailed, with the log, for code that did not build.
Binary BinaryOrThrow(const BuildSpec& spec, v1::Result& result);

}  // namespace cubind
