#include "server/rpc/token_file.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/net/credential_files.h"
#include "base/status.h"
#include "base/text.h"

namespace cubind {
namespace {

// A file that changed more recently can change again without a new stamp.
constexpr absl::Duration kSettlingTime = absl::Seconds(1);

}  // namespace

absl::StatusOr<std::unique_ptr<TokenFile>> TokenFile::Open(std::string flag, std::string path) {
  if (path.empty()) return nullptr;
  std::unique_ptr<TokenFile> file(new TokenFile(std::move(flag), std::move(path)));
  const absl::MutexLock lock(&file->mutex_);
  CUBIND_RETURN_IF_ERROR(file->Load(/*may_be_half_written=*/false));
  return file;
}

bool TokenFile::Contains(absl::string_view token) {
  const Digest digest = Digest::Of(token);
  const absl::MutexLock lock(&mutex_);
  Refresh();
  return tokens_.contains(digest);
}

void TokenFile::Refresh() {
  struct stat info {};
  const bool exists = stat(path_.c_str(), &info) == 0;
  // A pipe has been read once and for all.
  if (exists && (!S_ISREG(info.st_mode) || FileStamp::Of(info) == settled_stamp_)) return;
  const bool is_settled =
      absl::AbsDuration(absl::Now() - absl::TimeFromTimespec(info.st_ctim)) > kSettlingTime;
  const absl::Status status = Load(/*may_be_half_written=*/!is_settled);
  settled_stamp_ = exists && is_settled ? std::optional(FileStamp::Of(info)) : std::nullopt;
  if (std::exchange(problem_, status) != status && !status.ok()) LogError(status.message());
}

absl::Status TokenFile::Load(bool may_be_half_written) {
  CUBIND_ASSIGN_OR_RETURN(const std::string text, ReadSecretFile(flag_, path_));
  if (text.empty() && may_be_half_written) return absl::OkStatus();
  tokens_.clear();
  bool has_bad_line = false;
  for (absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    // Files that were joined have a byte-order mark each.
    line = absl::StripAsciiWhitespace(WithoutByteOrderMark(line));
    if (line.empty() || absl::StartsWith(line, "#")) continue;
    if (IsWellFormedToken(line)) {
      tokens_.insert(Digest::Of(line));
    } else {
      has_bad_line = true;
    }
  }
  if (!has_bad_line && !tokens_.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(flag_, ": ", path_,
                   has_bad_line ? " has a line that is not up to 4096 printable ASCII characters"
                                : " has no token",
                   "; make one with `openssl rand -hex 32`"));
}

}  // namespace cubind
