#pragma once

#include <span>

namespace cubind::shim {

// Whether the program has a name such as gcc, c++ or clang-18. It makes no system call.
bool IsNamedAsHostCompiler(const char* name);

// Whether a call of gcc or clang is of the kind that programs make while they run, and costs more
// than a look-up: the link of a shared library, or the compile of a large source or of C++ that
// includes a header. The probes of a configure script and the files of a C project are not, and go
// on in this process at no cost.
bool IsWorthLookingUp(std::span<char* const> arguments);

}  // namespace cubind::shim
