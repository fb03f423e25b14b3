#include "cubind/fragment_set.h"

#include <string>

#include "cubind/error.h"

namespace cubind {
namespace {

// Spelled as cmake/fragments/Names.cmake spells the name of a variant.
std::string NameOfVariant(std::string_view name,
                          std::initializer_list<std::string_view> arguments) {
  std::string result(name);
  const char* separator = "<";
  for (const std::string_view argument : arguments) {
    result.append(separator).append(argument);
    separator = ", ";
  }
  return arguments.size() == 0 ? result : result + ">";
}

}  // namespace

const EmbeddedFragment& FragmentSet::Select(
    std::initializer_list<std::string_view> arguments) const {
  const std::string wanted = NameOfVariant(name_, arguments);
  for (const EmbeddedFragment* variant : *this) {
    if (variant->name == wanted) return *variant;
  }
  std::string built;
  for (const EmbeddedFragment* variant : *this) built.append("\n  ").append(variant->name);
  abi1::internal::ThrowNotBuilt(name_, arguments, built);
}

void abi1::internal::ThrowNotBuilt(std::string_view name,
                                   std::initializer_list<std::string_view> arguments,
                                   std::string_view built) {
  throw Error(ErrorCode::kNotFound,
              NameOfVariant(name, arguments).append(" was not built. These were:").append(built));
}

}  // namespace cubind
