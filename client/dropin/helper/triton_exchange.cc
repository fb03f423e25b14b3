#include "client/dropin/helper/triton_exchange.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/manifest/digest_memo.h"
#include "base/status.h"
#include "client/dropin/frames.h"
#include "client/dropin/helper/same_code.h"
#include "client/notices.h"

namespace cubind::dropin {
namespace {

constexpr absl::string_view kMagic("triton1\0", 8);
constexpr int kPatienceMs = 60'000;
constexpr int kMaxSeconds = 24 * 3600;

// The positions in a `find`.
enum FindWord : uint8_t { kName = 1, kTarget, kSeconds, kPtxas, kPtxasInode, kFirstTerm };

// Empty if the frame is not well formed.
std::vector<std::string> WordsOf(absl::string_view frame) {
  std::vector<std::string> words;
  if (!absl::ConsumePrefix(&frame, kMagic)) return {};
  while (!frame.empty()) {
    uint64_t size = 0;
    if (frame.size() < sizeof size) return {};
    std::memcpy(&size, frame.data(), sizeof size);
    frame.remove_prefix(sizeof size);
    if (size > frame.size()) return {};
    words.emplace_back(frame.substr(0, size));
    frame.remove_prefix(size);
  }
  return words;
}

void Say(int socket, const std::vector<std::string>& words) {
  std::string frame(kMagic);
  for (const std::string& word : words) {
    const uint64_t size = word.size();
    frame.append(reinterpret_cast<const char*>(&size), sizeof size).append(word);
  }
  SendFrame(socket, frame, kPatienceMs);
}

absl::StatusOr<v1::DepositRequest> RequestOf(const std::vector<std::string>& words) {
  v1::DepositRequest request;
  request.set_tool("triton");
  request.set_name(words[kName]);
  request.set_target(words[kTarget]);
  for (size_t i = kFirstTerm; i < words.size(); ++i) request.add_terms(words[i]);
  if (words[kPtxas].empty()) return request;
  const FileStamp stamp = FileStamp::OfPath(words[kPtxas]).value_or(FileStamp());
  if (absl::StrCat(stamp.device, ":", stamp.inode) != words[kPtxasInode]) {
    return absl::UnimplementedError("another view of the file system");
  }
  CUBIND_ASSIGN_OR_RETURN(const Digest ptxas, DigestMemo::OfThisUser().DigestOf(words[kPtxas]));
  request.add_terms(absl::StrCat("ptxas ", ptxas.Hex()));
  return request;
}

std::string NameIn(const std::vector<std::string>& words) {
  return (words.size() > kFirstTerm ? words[kName] : "a kernel") + " with triton";
}

absl::string_view CubinOf(const NamedFiles& files) {
  for (const auto& [name, content] : files) {
    if (absl::EndsWith(name, ".cubin")) return content.data();
  }
  return "";
}

}  // namespace

bool TritonExchange::Recognizes(absl::string_view frame) { return absl::StartsWith(frame, kMagic); }

void TritonExchange::Converse(int socket, absl::string_view frame) {
  const Words words = WordsOf(frame);
  absl::StatusOr<Words> answer = Words{"done"};
  if (words.size() == 2 && words[0] == "passed") {
    answer = absl::UnimplementedError(words[1]);
  } else if (words.size() > kFirstTerm && words[0] == "find") {
    answer = Find(socket, words);
  }
  if (!answer.ok()) summary_.CountPassed(answer.status().message(), NameIn(words));
  if (std::string lines = PendingNotices::Take(); !lines.empty()) Say(socket, {"working", lines});
  Say(socket, std::move(answer).value_or(Words{"done"}));
}

bool TritonExchange::IsCompiling(pid_t process) {
  const absl::MutexLock lock(&mutex_);
  return compiles_.contains(process);
}

absl::StatusOr<TritonExchange::Words> TritonExchange::Find(int socket, const Words& words) {
  int seconds = 0;
  if (!absl::SimpleAtoi(words[kSeconds], &seconds)) return Words{"done"};
  CUBIND_ASSIGN_OR_RETURN(const v1::DepositRequest request, RequestOf(words));
  CUBIND_ASSIGN_OR_RETURN(auto claim, service_.Claim(request, [&] { Say(socket, {"working"}); }));

  if (auto* lease = std::get_if<Lease>(&claim)) {
    const absl::Time start = absl::Now();
    absl::StatusOr<NamedFiles> files = AskToMake(socket, seconds);
    // After a process that died, the next that waits may have better luck.
    if (!files.ok() && !absl::IsCancelled(files.status())) lease->Fail();
    CUBIND_RETURN_IF_ERROR(files.status());
    CUBIND_RETURN_IF_ERROR(
        lease->Deposit({*std::move(files), absl::ToDoubleSeconds(absl::Now() - start), {}}));
    summary_.CountBuild(false, NameIn(words));
    return Words{"done"};
  }

  const Found& found = std::get<Found>(claim);
  if (found.origin == v1::ORIGIN_JOINED) {
    summary_.CountJoin(verify_ ? 0 : found.seconds, NameIn(words));
  } else {
    summary_.CountHit(verify_ ? 0 : found.seconds);
  }
  if (verify_ && !CubinOf(found.files).empty()) {
    const NamedFiles own = AskToMake(socket, seconds).value_or(NamedFiles());
    const bool is_same = SameCode(CubinOf(found.files), CubinOf(own));
    summary_.CountComparison(words[kName], is_same);
    // A process that died, or ran out of time, says nothing of the kernel.
    if (!is_same && !own.empty()) service_.Reject(found);
    return Words{"done"};
  }
  Words answer = {"found"};
  for (const auto& [name, content] : found.files) {
    answer.push_back(name);
    answer.emplace_back(content.data());
  }
  return answer;
}

absl::StatusOr<NamedFiles> TritonExchange::AskToMake(int socket, int seconds) {
  const pid_t process = PeerOfSameUser(socket).value_or(0);
  {
    const absl::MutexLock lock(&mutex_);
    ++compiles_[process];
  }
  const absl::Cleanup forget = [&] {
    const absl::MutexLock lock(&mutex_);
    if (--compiles_[process] == 0) compiles_.erase(process);
  };
  Say(socket, {"make"});
  const std::optional<std::string> frame =
      ReceiveFrame(socket, std::clamp(seconds, 1, kMaxSeconds) * 1000);
  if (!frame) return absl::CancelledError("compile that did not end");
  Words words = WordsOf(*frame);
  if (words.size() % 2 != 1 || words[0] != "made") return absl::AbortedError(kCodeError);
  NamedFiles files;
  for (size_t i = 1; i < words.size(); i += 2)
    files.emplace(words[i], Blob(std::move(words[i + 1])));
  return files;
}

}  // namespace cubind::dropin
