#pragma once

#include <cstdint>
#include <type_traits>

namespace poly {

// What sums of T are kept in.
template <typename T>
using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, T>;

}  // namespace poly
