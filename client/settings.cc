#include "client/settings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/environment.h"

namespace cubind {
namespace {

bool IsOn(const std::string& value) {
  bool on = false;
  return absl::SimpleAtob(value, &on) ? on : absl::AsciiStrToLower(value) == "on";
}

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
          .allow_paths = absl::StrSplit(Environment("CUBIND_ALLOW_PATH"), ':', absl::SkipEmpty())};
}

}  // namespace cubind
