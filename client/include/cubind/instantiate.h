// Name expressions from C++ types and values.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "cubind/export.h"

namespace cubind {
inline namespace abi1 {
namespace internal {

template <typename T>
const char* SignatureWith() {
  return __PRETTY_FUNCTION__;
}

CUBIND_EXPORT std::string TypeInSignature(const char* signature);

}  // namespace internal

// How C++ spells the type, such as "const float*". Device code must know it by the same name.
template <typename T>
const std::string& TypeName() {
  static const std::string name = internal::TypeInSignature(internal::SignatureWith<T>());
  return name;
}

namespace internal {

template <typename T>
std::string TemplateArgument(const T& value) {
  if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_enum_v<T>) {
    return "(" + TypeName<T>() + ")" +
           TemplateArgument(static_cast<std::underlying_type_t<T>>(value));
  } else {
    static_assert(std::is_integral_v<T>, "a template argument is an integer, an enum or text");
    // The cast keeps the type for an `auto` parameter. The suffix admits every 64-bit number.
    const std::string number = std::to_string(value);
    if (std::is_same_v<T, int> && number != "-2147483648") return number;
    return "(" + TypeName<T>() + ")" + number + (sizeof(T) > sizeof(int) ? "ULL" : "");
  }
}

}  // namespace internal

// Instantiate<float>("reduce", 256, true) is "reduce<float, 256, true>". The types come first. Each
// of `arguments` is an integer, a bool, an enumerator, or text such as TypeName<T>().
template <typename... Types, typename... Arguments>
std::string Instantiate(std::string_view name, const Arguments&... arguments) {
  std::string text(name);
  text += '<';
  [[maybe_unused]] const auto add = [&](const std::string& argument) {
    text.append(text.size() == name.size() + 1 ? "" : ", ").append(argument);
  };
  (add(TypeName<Types>()), ...);
  (add(internal::TemplateArgument(arguments)), ...);
  text += '>';
  return text;
}

}  // namespace abi1
}  // namespace cubind
