#include "base/limits.h"

#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace cubind {

absl::Status CheckFileSize(const Limits& limits, absl::string_view name, uint64_t size) {
  if (size <= limits.max_file_size) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat(name, " has ", size, " bytes, which passes the limit of ",
                   FormatByteSize(limits.max_file_size), " (--max-file-size)"));
}

absl::Status CheckRequestSize(const Limits& limits, uint64_t size) {
  if (size <= limits.max_request_size) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("the request and its files pass the limit of ",
                                            FormatByteSize(limits.max_request_size),
                                            " (--max-request-size)"));
}

absl::Status CheckCount(absl::string_view what, size_t count, uint32_t limit,
                        absl::string_view flag) {
  if (count <= limit) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("the request passes the limit of ", limit, " ", what, " (", flag, ")"));
}

}  // namespace cubind
