#include "cubind/error.h"

#include <utility>

#include "base/plain/strings.h"

namespace cubind {

Error::Error(ErrorCode code, const std::string& message, std::string log)
    : std::runtime_error(log.empty() ? message : Concat(message, ":\n", Trimmed(log))),
      code_(code),
      log_(std::move(log)) {}

}  // namespace cubind
