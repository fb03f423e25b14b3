#include "client/library/errors.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace cubind {

Error::Error(ErrorCode code, const std::string& message, std::string log)
    : std::runtime_error(
          log.empty() ? message : absl::StrCat(message, ":\n", absl::StripAsciiWhitespace(log))),
      code_(code),
      log_(std::move(log)) {}

ErrorCode ErrorCodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return ErrorCode::kInvalidArgument;
    case absl::StatusCode::kNotFound:
      return ErrorCode::kNotFound;
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
      return ErrorCode::kLimitExceeded;
    case absl::StatusCode::kFailedPrecondition:
      return ErrorCode::kFailedPrecondition;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kCancelled:
      return ErrorCode::kUnavailable;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return ErrorCode::kPermissionDenied;
    default:
      return ErrorCode::kInternal;
  }
}

void ThrowInherited(const char* what) {
  throw Error(ErrorCode::kFailedPrecondition,
              absl::StrCat(what, " was in use before a fork, and cannot be used in the child; ",
                           "fork before the first request, or exec after the fork"));
}

}  // namespace cubind
