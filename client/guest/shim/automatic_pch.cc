#include "client/guest/shim/automatic_pch.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <string_view>

namespace cubind::shim {
namespace {

bool IsAutomaticPch(std::string_view word) {
  if (!word.starts_with('-')) return false;
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos) return word == "pch";
  const std::string_view name = word.substr(0, equals);
  const std::string value(word.substr(equals + 1));
  if (name == "pch-dir") return !value.empty() && access((value + "/.").c_str(), W_OK) == 0;
  return (name == "pch-messages" || name == "pch-verbose" ||
          name == "instantiate-templates-in-pch") &&
         (value == "true" || value == "false");
}

}  // namespace

std::vector<std::string> WithoutAutomaticPch(const std::vector<std::string>& options) {
  std::vector<std::string> others;
  std::ranges::remove_copy_if(options, std::back_inserter(others), IsAutomaticPch);
  return others;
}

}  // namespace cubind::shim
