#include "server/rpc/bypass_log.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/net/metadata_names.h"
#include "base/status.h"

namespace cubind {
namespace {

constexpr size_t kLinesInPeriod = 20;
constexpr size_t kMaxQuoted = 400;

std::string Quoted(absl::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, kMaxQuoted)), "\"");
}

}  // namespace

void BypassLog::Note(const absl::Status& status, absl::string_view client) {
  const bool is_token = absl::IsUnauthenticated(status);
  if (!is_token && CauseOf(status) != kNoToolchainFits) return;
  counters_.Add(is_token ? v1::Stats::kRefusedTokensFieldNumber
                         : v1::Stats::kMissingToolchainsFieldNumber);
  const std::string line =
      absl::StrCat("bypass cause=", is_token ? "token" : "toolchain", " client=", Quoted(client),
                   " why=", Quoted(status.message()));
  {
    const absl::MutexLock lock(&mutex_);
    if (const auto now = std::chrono::steady_clock::now(); now >= next_period_) {
      logged_.clear();
      next_period_ = now + std::chrono::minutes(1);
    }
    if (logged_.size() == kLinesInPeriod || !logged_.insert(line).second) return;
  }
  LogWarning(line);
}

}  // namespace cubind
