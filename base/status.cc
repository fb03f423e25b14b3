#include "base/status.h"

#include <cerrno>
#include <system_error>

namespace cubind {

absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

absl::Status ErrnoStatus(absl::StatusCode code, absl::string_view context) {
  const int error = errno;
  return {code, absl::StrCat(context, ": ", std::generic_category().message(error))};
}

}  // namespace cubind
