#include "client/service/passed_calls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/os/cache_folder.h"
#include "base/os/file.h"
#include "client/service/transport.h"

namespace cubind {
namespace {

constexpr size_t kMaxPassedCalls = 100;
constexpr size_t kMaxPassedText = 400;
// A file of this size takes the place of the older one.
constexpr off_t kFullLog = 64 << 10;
constexpr char kOlder[] = ".old";

// Empty if there is no folder for it.
std::string PathOfLog() {
  absl::StatusOr<std::string> folder = OwnCacheFolder();
  if (folder.ok()) folder = LocalFolderFor(*folder);
  return folder.ok() ? *folder + "/passed.log" : "";
}

bool IsNews(const std::string& call) {
  static absl::Mutex mutex(absl::kConstInit);
  static auto& calls = *new std::set<std::string>();
  const absl::MutexLock lock(&mutex);
  return calls.size() < kMaxPassedCalls && calls.insert(call).second;
}

}  // namespace

void RecordPassedCall(absl::string_view name, absl::string_view reason) {
  const auto field = [](absl::string_view text) {
    return absl::CEscape(text.substr(0, std::min(text.find('\n'), kMaxPassedText)));
  };
  const std::string call = absl::StrCat(field(name), "\t", field(reason));
  const std::string path = IsNews(call) ? PathOfLog() : "";
  if (path.empty()) return;
  const UniqueFd file(open(
      path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  WriteAll(file.get(), absl::StrCat(now, "\t", field(ClientName()), "\t", call, "\n"));
  if (struct stat info{}; fstat(file.get(), &info) == 0 && info.st_size >= kFullLog) {
    std::rename(path.c_str(), (path + kOlder).c_str());
  }
}

std::vector<v1::Miss> LatestPassedCalls() {
  const std::string path = PathOfLog();
  if (path.empty()) return {};
  const std::string text = ReadFile(path + kOlder).value_or("") + ReadFile(path).value_or("");
  std::vector<v1::Miss> calls;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    std::vector<std::string> fields = absl::StrSplit(line, '\t');
    const auto unescape = [](std::string& field) { return absl::CUnescape(field, &field); };
    int64_t time = 0;
    if (fields.size() != 4 || !absl::SimpleAtoi(fields[0], &time) ||
        !std::ranges::all_of(fields, unescape)) {
      continue;
    }
    v1::Miss& call = calls.emplace_back();
    call.set_unix_seconds(time);
    call.set_client(fields[1]);
    call.set_name(fields[2]);
    call.add_reasons("passed through: " + fields[3]);
  }
  std::ranges::reverse(calls);
  return calls;
}

void ForgetPassedCalls() {
  const std::string path = PathOfLog();
  if (path.empty()) return;
  unlink(path.c_str());
  unlink((path + kOlder).c_str());
}

}  // namespace cubind
