#pragma once

#include <cerrno>
#include <cstring>

#include "base/plain/imports.h"
#include "base/plain/strings.h"
#include "cubind/error.h"

namespace cubind {

inline void ReplaceImports(void* library, std::initializer_list<Replacement> replacements) {
  if (TryReplaceImports(library, replacements)) return;
  throw Error(ErrorCode::kFailedPrecondition,
              Concat("cannot prepare the compiler: mprotect: ", std::strerror(errno)));
}

}  // namespace cubind
