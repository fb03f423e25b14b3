#include "base/cuda/kernel_names.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace cubind {

std::vector<absl::string_view> KernelsIn(absl::string_view text) {
  constexpr size_t kMaxText = size_t{1} << 20;
  text = text.substr(0, kMaxText);
  const auto is_in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  std::vector<absl::string_view> kernels;
  bool is_in_declaration = false;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    for (end = start; end < text.size() && is_in_word(text[end]);) ++end;
    if (end == start) continue;
    const absl::string_view word = text.substr(start, end - start);
    const bool is_directive =
        start >= 2 && text[start - 1] == '.' && absl::ascii_isspace(text[start - 2]);
    if (word == (is_directive ? "entry" : "__global__")) {
      is_in_declaration = true;
    } else if (is_in_declaration && !absl::EndsWith(word, "__") &&
               absl::StartsWith(absl::StripLeadingAsciiWhitespace(text.substr(end)), "(")) {
      kernels.push_back(word);
      is_in_declaration = false;
    }
  }
  return kernels;
}

std::string FirstKernelIn(absl::string_view text) {
  constexpr size_t kMaxName = 200;
  const std::vector<absl::string_view> kernels = KernelsIn(text);
  std::string name(kernels.empty() ? "" : kernels.front().substr(0, kMaxName));
  if (!absl::StartsWith(name, "_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> written(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!written) return name;
  absl::string_view plain = written.get();
  if (absl::StartsWith(plain, "void ")) plain.remove_prefix(5);
  // The first bracket may be that of "(anonymous namespace)".
  return std::string(plain.substr(0, std::min(plain.find_first_of("<(", 1), kMaxName)));
}

}  // namespace cubind
