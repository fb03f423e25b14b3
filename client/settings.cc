#include "client/settings.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/os/environment.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

constexpr std::string_view kSeparators = ", ";
constexpr std::string_view kPaths = "paths";

}  // namespace

Settings Settings::FromEnvironment() {
  return {.server = Environment("CUBIND_SERVER"),
          .token = Environment("CUBIND_TOKEN"),
          .server_ca = Environment("CUBIND_SERVER_CA"),
          .client_cert = Environment("CUBIND_CLIENT_CERT"),
          .client_key = Environment("CUBIND_CLIENT_KEY"),
          .fallback = Environment("CUBIND_FALLBACK"),
          .toolchain = Environment("CUBIND_USE_TOOLCHAIN"),
          .keep_paths = IsOn(Environment("CUBIND_KEEP_PATHS")),
          .accept = Environment("CUBIND_ACCEPT"),
          .allow_paths = absl::StrSplit(Environment("CUBIND_ALLOW_PATH"), ':', absl::SkipEmpty())};
}

void Settings::Export() const {
  const auto set = [](const char* name, const std::string& value) {
    if (value.empty()) {
      unsetenv(name);
    } else {
      setenv(name, value.c_str(), 1);
    }
  };
  set("CUBIND_SERVER", server);
  set("CUBIND_TOKEN", token);
  set("CUBIND_SERVER_CA", server_ca);
  set("CUBIND_CLIENT_CERT", client_cert);
  set("CUBIND_CLIENT_KEY", client_key);
  set("CUBIND_FALLBACK", fallback);
  set("CUBIND_USE_TOOLCHAIN", toolchain);
  set("CUBIND_KEEP_PATHS", keep_paths ? "1" : "");
  set("CUBIND_ACCEPT", accept);
  set("CUBIND_ALLOW_PATH", absl::StrJoin(allow_paths, ":"));
}

absl::Status Settings::Check() const {
  for (const std::string_view word : Pieces(accept, kSeparators)) {
    if (word == kPaths) continue;
    return absl::InvalidArgumentError(
        Concat("--accept (CUBIND_ACCEPT) takes '", kPaths, "', not '", word, "'"));
  }
  return absl::OkStatus();
}

bool Settings::accepts_paths() const {
  return !keep_paths && std::ranges::count(Pieces(accept, kSeparators), kPaths) > 0;
}

}  // namespace cubind
