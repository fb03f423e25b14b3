#pragma once

#include <stdexcept>
#include <string>

#include "cubind/export.h"

namespace cubind {
inline namespace abi1 {

enum class ErrorCode {
  // The code does not compile or link. Error::log() says why.
  kBuildFailed = 1,
  // A wrong call or a refused input: an unknown target or option, a damaged fragment, arguments
  // that are not the kernel's.
  kInvalidArgument,
  // No such file, kernel, variable, name expression or fragment.
  kNotFound,
  // The request or its job passed one of the server's limits, which the message names.
  kLimitExceeded,
  // No toolchain fits, a needed file was withheld, or the object was inherited through fork.
  kFailedPrecondition,
  // The server cannot be reached or started.
  kUnavailable,
  // The server refused the caller.
  kPermissionDenied,
  // There is no driver or no device.
  kNoGpu,
  // The driver refused a load, a launch or a copy.
  kDriver,
  // A fault of the service, such as a compiler that crashed.
  kInternal,
};

// What every function of the library throws. what() includes the log.
class CUBIND_EXPORT Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::string log = {});

  ErrorCode code() const noexcept { return code_; }
  // The whole log of the compiler or linker. Empty unless the code is kBuildFailed.
  const std::string& log() const noexcept { return log_; }

 private:
  ErrorCode code_;
  std::string log_;
};

}  // namespace abi1
}  // namespace cubind
