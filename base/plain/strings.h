#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

// The few of Abseil's string functions that code without Abseil needs.
namespace cubind {

// A parameter that takes Abseil's string_view too, where that is not the standard one.
struct AnyText : std::string_view {
  AnyText(const char* text) : std::string_view(text) {}
  template <typename Text>
  requires std::is_class_v<Text> AnyText(const Text& text)
      : std::string_view(text.data(), text.size()) {}
};

// Joins texts and numbers.
std::string Concat(const auto&... parts) {
  std::string result;
  const auto append = [&]<typename T>(const T& part) {
    if constexpr (std::is_arithmetic_v<T>) {
      result += std::to_string(part);
    } else {
      result += part;
    }
  };
  (append(parts), ...);
  return result;
}

std::string Join(const auto& parts, std::string_view separator) {
  std::string result;
  std::string_view before;
  for (const auto& part : parts) result += Concat(std::exchange(before, separator), part);
  return result;
}

// The texts as C takes them, with a null after the last. They must outlive it.
std::vector<char*> CStrings(const auto& texts) {
  std::vector<char*> pointers;
  pointers.reserve(std::size(texts) + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The pieces between any of the separators, without the empty ones.
inline std::vector<std::string_view> Pieces(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

inline std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

inline std::string Lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// Whether a variable's value says yes.
inline bool IsOn(std::string_view value) {
  const std::vector<std::string_view> words = Pieces("1 on t true y yes", " ");
  return std::ranges::count(words, Lowered(value)) > 0;
}

}  // namespace cubind
