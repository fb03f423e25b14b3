#include "base/net/bucket_variables.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/plain/environment.h"

namespace cubind {

bool IsBucketVariable(absl::string_view variable) {
  const absl::string_view name = variable.substr(0, variable.find('='));
  return absl::StartsWith(name, "AWS_") || absl::StartsWith(name, "SSL_CERT_") || name == "HOME" ||
         absl::EndsWithIgnoreCase(name, "_proxy");
}

bool IsBucketUrl(absl::string_view shared_cache) {
  return absl::StartsWith(absl::StripAsciiWhitespace(shared_cache), "s3:");
}

std::vector<std::string> BucketVariablesFor(absl::string_view shared_cache) {
  std::vector<std::string> variables;
  if (!IsBucketUrl(shared_cache)) return variables;
  for (const std::string& variable : CurrentEnvironment()) {
    const std::string name = variable.substr(0, variable.find('='));
    // A file of variables that was saved with CRLF leaves a return at the end of each.
    std::string value(absl::StripAsciiWhitespace(Environment(name.c_str())));
    if (!IsBucketVariable(variable) || value.empty()) continue;
    if ((name.ends_with("_FILE") || name.ends_with("_BUNDLE")) && value.front() != '~') {
      std::error_code ignored;
      value = std::filesystem::absolute(value, ignored).string();
    }
    variables.push_back(absl::StrCat(name, "=", value));
  }
  std::ranges::sort(variables);
  return variables;
}

}  // namespace cubind
