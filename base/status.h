#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define CUBIND_RETURN_IF_ERROR(expression)                                  \
  do {                                                                      \
    if (::absl::Status cubind_status = (expression); !cubind_status.ok()) { \
      return cubind_status;                                                 \
    }                                                                       \
  } while (false)

#define CUBIND_JOIN_INNER(a, b) a##b
#define CUBIND_JOIN(a, b) CUBIND_JOIN_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define CUBIND_ASSIGN_OR_RETURN(target, expression)      \
  auto CUBIND_JOIN(cubind_or_, __LINE__) = (expression); \
  if (!CUBIND_JOIN(cubind_or_, __LINE__).ok()) {         \
    return CUBIND_JOIN(cubind_or_, __LINE__).status();   \
  }                                                      \
  target = *std::move(CUBIND_JOIN(cubind_or_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace cubind {

// Code decides by a failure's code or cause, never by its message. A cause is a short text for
// machines, and travels from a server to its client.
absl::Status WithCause(absl::Status status, absl::string_view cause);
// Empty if it has none.
std::string CauseOf(const absl::Status& status);

// Returns a failure with the same code and cause.
absl::Status WithMessage(const absl::Status& status, absl::string_view message);

// Returns "`context`: message", with the same code and cause.
absl::Status WithContext(const absl::Status& status, absl::string_view context);

// Returns "`context`: " and the text of errno, with the given code.
absl::Status ErrnoStatus(absl::StatusCode code, absl::string_view context);

}  // namespace cubind
