#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "cubind/embedded_fragment.h"
#include "cubind/export.h"

namespace cubind {
inline namespace abi1 {

// Every variant that one call of cubind_add_fragments built. It owns nothing.
class CUBIND_EXPORT FragmentSet {
 public:
  template <std::size_t kSize>
  constexpr FragmentSet(const char* name, const EmbeddedFragment* const (&variants)[kSize])
      : name_(name), begin_(variants), end_(variants + kSize) {}

  // The variant with these arguments, spelled as in the matrix: Select({"float", "16"}).
  // Throws kNotFound, listing those that exist.
  const EmbeddedFragment& Select(std::initializer_list<std::string_view> arguments) const;

  const EmbeddedFragment* const* begin() const { return begin_; }
  const EmbeddedFragment* const* end() const { return end_; }
  std::size_t size() const { return static_cast<std::size_t>(end_ - begin_); }

 private:
  const char* name_;
  const EmbeddedFragment* const* begin_;
  const EmbeddedFragment* const* end_;
};

namespace internal {

// For generated headers. `built` lists the variants.
[[noreturn]] CUBIND_EXPORT void ThrowNotBuilt(std::string_view name,
                                              std::initializer_list<std::string_view> arguments,
                                              std::string_view built);

template <typename...>
inline constexpr bool kNever = false;

}  // namespace internal
}  // namespace abi1
}  // namespace cubind
