#include "base/status.h"

#include <cerrno>
#include <system_error>

namespace cubind {
namespace {

constexpr char kCausePayload[] = "cubind/cause";

}  // namespace

absl::Status WithCause(absl::Status status, absl::string_view cause) {
  if (!cause.empty()) status.SetPayload(kCausePayload, absl::Cord(cause));
  return status;
}

std::string CauseOf(const absl::Status& status) {
  return std::string(status.GetPayload(kCausePayload).value_or(absl::Cord()));
}

absl::Status WithMessage(const absl::Status& status, absl::string_view message) {
  return WithCause({status.code(), message}, CauseOf(status));
}

absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  return WithMessage(status, absl::StrCat(context, ": ", status.message()));
}

absl::Status ErrnoStatus(absl::StatusCode code, absl::string_view context) {
  const int error = errno;
  return {code, absl::StrCat(context, ": ", std::generic_category().message(error))};
}

}  // namespace cubind
