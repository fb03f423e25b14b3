#include "cache/rejections.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/os/file.h"
#include "base/status.h"

namespace cubind {

Receipt Receipt::Of(const Digest& key, const records::Entry& entry) {
  Hasher hasher;
  for (const records::Output& output : entry.outputs()) {
    hasher.Field("name", output.name()).Field("output", output.digest());
  }
  if (entry.is_error()) hasher.Field("error", entry.log());
  return {key, hasher.Finish()};
}

std::optional<Receipt> Receipt::FromBytes(absl::string_view bytes) {
  const std::optional<Digest> key = Digest::FromBytes(bytes.substr(0, Digest::kSize));
  if (!key) return std::nullopt;
  const std::optional<Digest> content = Digest::FromBytes(bytes.substr(Digest::kSize));
  if (!content) return std::nullopt;
  return Receipt{*key, *content};
}

Rejections::Rejections(const std::string& cache_folder) : path_(cache_folder + "/rejected") {
  const std::string text = ReadFile(path_).value_or("");
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    if (!std::ranges::all_of(line, absl::ascii_isxdigit)) continue;
    if (const auto receipt = Receipt::FromBytes(absl::HexStringToBytes(line))) {
      contents_[receipt->key].insert(receipt->content);
    }
  }
}

absl::Status Rejections::Add(const Receipt& receipt) {
  {
    const absl::MutexLock lock(&mutex_);
    if (!contents_[receipt.key].insert(receipt.content).second) return absl::OkStatus();
  }
  // The newline comes first, so that a line that a full disk cut short spoils no other.
  const std::string line = absl::StrCat("\n", absl::BytesToHexString(receipt.bytes()));
  const UniqueFd file(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  if (file.valid() && WriteAll(file.get(), line)) return absl::OkStatus();
  return ErrnoStatus(absl::StatusCode::kResourceExhausted, "cannot write " + path_);
}

bool Rejections::Cover(const Digest& key, const records::Entry& entry) const {
  if (entry.is_rejected()) return true;
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = contents_.find(key);
  return found != contents_.end() && found->second.contains(Receipt::Of(key, entry).content);
}

bool Rejections::HaveAnyOf(const Digest& key) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return contents_.contains(key);
}

}  // namespace cubind
