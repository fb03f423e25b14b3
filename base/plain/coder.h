#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

// Structs to bytes and back, for code that cannot load Protocol Buffers. A number is its bytes, a
// text or list follows its 64-bit size, and a plain struct is its fields in order. Any other class
// takes part through `bool Fields(Class&, Coder&)`, which calls the coder with what it holds.
namespace cubind {

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

struct AnyField {
  template <typename T>
  operator T() const;
};

template <typename Struct, typename... Counted>
constexpr size_t CountFields() {
  if constexpr (requires { Struct{Counted()..., AnyField()}; }) {
    return CountFields<Struct, Counted..., AnyField>();
  }
  return sizeof...(Counted);
}

// NOLINTBEGIN(bugprone-macro-parentheses): they are names to declare.
#define CUBIND_FIELDS(count, ...)  \
  if constexpr (kCount == count) { \
    auto& [__VA_ARGS__] = value;   \
    return coder(__VA_ARGS__);     \
  }
// NOLINTEND(bugprone-macro-parentheses)

template <typename Struct>
requires std::is_aggregate_v<Struct>
bool Fields(Struct& value, auto& coder) {
  constexpr size_t kCount = CountFields<std::remove_const_t<Struct>>();
  static_assert(kCount >= 1 && kCount <= 12);
  CUBIND_FIELDS(1, a)
  CUBIND_FIELDS(2, a, b)
  CUBIND_FIELDS(3, a, b, c)
  CUBIND_FIELDS(4, a, b, c, d)
  CUBIND_FIELDS(5, a, b, c, d, e)
  CUBIND_FIELDS(6, a, b, c, d, e, f)
  CUBIND_FIELDS(7, a, b, c, d, e, f, g)
  CUBIND_FIELDS(8, a, b, c, d, e, f, g, h)
  CUBIND_FIELDS(9, a, b, c, d, e, f, g, h, i)
  CUBIND_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  CUBIND_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  CUBIND_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
}

#undef CUBIND_FIELDS

class FieldWriter {
 public:
  bool operator()(const auto&... fields) {
    (Write(fields), ...);
    return true;
  }

  std::string Take() { return std::move(bytes_); }

 private:
  template <typename T>
  void Write(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      Write(uint64_t{value.size()});
      bytes_ += value;
    } else {
      Fields(value, *this);
    }
  }

  template <typename T>
  void Write(const std::vector<T>& list) {
    Write(uint64_t{list.size()});
    for (const T& element : list) Write(element);
  }

  template <typename First, typename Second>
  void Write(const std::variant<First, Second>& either) {
    Write(static_cast<uint8_t>(either.index()));
    std::visit([this](const auto& value) { this->Write(value); }, either);
  }

  std::string bytes_;
};

// Fails, and reads nothing past the end, on bytes that are cut short, and on an enum that is past
// its kLast.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  bool operator()(auto&... fields) { return (Read(fields) && ...); }

  bool at_end() const { return rest_.empty(); }

 private:
  template <typename T>
  bool Read(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      if (rest_.size() < sizeof value) return false;
      if (std::is_same_v<T, bool> && static_cast<uint8_t>(rest_.front()) > 1) return false;
      rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
      rest_.remove_prefix(sizeof value);
      if constexpr (requires { T::kLast; }) return value <= T::kLast;
      return true;
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      uint64_t size = 0;
      if (!Read(size) || size > rest_.size()) return false;
      value = rest_.substr(0, size);
      rest_.remove_prefix(size);
      return true;
    } else {
      return Fields(value, *this);
    }
  }

  template <typename T>
  bool Read(std::vector<T>& list) {
    uint64_t count = 0;
    if (!Read(count)) return false;
    for (; count > 0; --count) {
      if (!Read(list.emplace_back())) return false;
    }
    return true;
  }

  template <typename First, typename Second>
  bool Read(std::variant<First, Second>& either) {
    uint8_t index = 0;
    return Read(index) && index <= 1 &&
           (index == 0 ? Read(either.template emplace<0>()) : Read(either.template emplace<1>()));
  }

  std::string_view rest_;
};

std::string EncodeFields(const auto&... fields) {
  FieldWriter writer;
  writer(fields...);
  return writer.Take();
}

// Returns false unless the bytes are these fields and no more.
bool DecodeFields(std::string_view bytes, auto&... fields) {
  FieldReader reader(bytes);
  return reader(fields...) && reader.at_end();
}

}  // namespace cubind
