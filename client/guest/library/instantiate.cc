#include "cubind/instantiate.h"

namespace cubind {

// GCC ends the signature with "[with T = float]", and Clang with "[T = float]".
std::string abi1::internal::TypeInSignature(const char* signature) {
  const std::string_view text = signature;
  const size_t start = text.find("= ") + 2;
  return std::string(text.substr(start, text.rfind(']') - start));
}

}  // namespace cubind
