#include "client/guest/shim/host_calls.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/plain/files.h"

namespace cubind::shim {
namespace {

// Most files of a C project are smaller, and compile too fast to be worth watching.
constexpr uint64_t kLargeSource = uint64_t{64} << 10;

bool Has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool IsCostly(const char* path, bool is_cpp_driver) {
  const std::string_view name = path;
  const bool is_cpp = name.ends_with(".cc") || name.ends_with(".cpp") || name.ends_with(".cxx");
  if (!is_cpp && !name.ends_with(".c")) return false;
  return FileStamp::OfPath(path).value_or(FileStamp()).size >= kLargeSource ||
         ((is_cpp || is_cpp_driver) && Has(ReadRegularFile(path).value_or(""), "include"));
}

}  // namespace

bool IsNamedAsHostCompiler(const char* name) {
  std::string_view file = name;
  file.remove_prefix(file.rfind('/') + 1);
  return Has(file, "cc") || Has(file, "++") || Has(file, "clang");
}

bool IsWorthLookingUp(std::span<char* const> arguments) {
  const auto has = [&](std::string_view word) { return std::ranges::count(arguments, word) > 0; };
  if (has("-E") || has("-S") || has("-")) return false;
  if (!has("-c")) return has("-shared");
  const bool is_cpp_driver = Has(arguments.front(), "++");
  return std::ranges::any_of(arguments,
                             [&](const char* word) { return IsCostly(word, is_cpp_driver); });
}

}  // namespace cubind::shim
