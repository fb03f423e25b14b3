#include "client/dropin/helper/triton_exchange.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "client/dropin/frames.h"
#include "client/dropin/helper/process_watch.h"
#include "client/dropin/helper/same_code.h"
#include "client/notices.h"

namespace cubind::dropin {
namespace {

constexpr absl::string_view kMagic("triton1\0", 8);
constexpr int kTritonPatienceMs = 60'000;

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
  SendFrame(socket, frame, kTritonPatienceMs);
}

std::string NameIn(const std::vector<std::string>& words) {
  if (words.size() < 3) return "a kernel";
  return absl::StrCat(words[0] == "find" ? words[2] : "a kernel", " with ", words[1]);
}

// Compares what decides how a kernel runs: its last form, and its metadata. The earlier forms may
// hold another caller's paths.
bool SameKernel(const NamedFiles& served, const NamedFiles& own) {
  const bool has_cubin = std::ranges::any_of(
      own, [](const auto& file) { return absl::EndsWith(file.first, ".cubin"); });
  return std::ranges::equal(served, own, [&](const auto& first, const auto& second) {
    const auto& [name, content] = first;
    if (name != second.first) return false;
    if (absl::EndsWith(name, has_cubin ? ".cubin" : ".ptx")) {
      return SameCode(content.data(), second.second.data());
    }
    return !absl::EndsWith(name, ".json") || content.data() == second.second.data();
  });
}

}  // namespace

bool TritonExchange::Recognizes(absl::string_view frame) { return absl::StartsWith(frame, kMagic); }

void TritonExchange::Converse(int socket, absl::string_view frame) {
  const Words words = WordsOf(frame);
  absl::StatusOr<Words> answer = Words{"done"};
  if (words.size() == 3 && words[0] == "passed") {
    answer = absl::UnimplementedError(words[2]);
  } else if (!words.empty() && words[0] == "find") {
    answer = Find(socket, words);
  }
  if (!answer.ok()) summary_.CountPassed(answer.status().message(), NameIn(words));
  if (std::string lines = PendingNotices::Take(); !lines.empty()) Say(socket, {"working", lines});
  Say(socket, std::move(answer).value_or(Words{"done"}));
}

bool TritonExchange::Covers(pid_t process, const std::string& program) {
  const absl::MutexLock lock(&mutex_);
  return covered_.contains({process, program});
}

absl::StatusOr<TritonExchange::Words> TritonExchange::Find(int socket, const Words& words) {
  CUBIND_ASSIGN_OR_RETURN(const FrameworkJob job,
                          FrameworkJob::For(absl::MakeConstSpan(words).subspan(1)));
  const auto keep_waiting = [&] { Say(socket, {"working"}); };
  CUBIND_ASSIGN_OR_RETURN(auto claim, service_.Claim(job.request(), keep_waiting, job.Looker()));
  if (auto* lease = std::get_if<Lease>(&claim)) {
    CUBIND_RETURN_IF_ERROR(Make(socket, NameIn(words), job, *lease));
    return Words{"done"};
  }

  const Found& found = std::get<Found>(claim);
  if (found.origin == v1::ORIGIN_JOINED) {
    summary_.CountJoin(verify_ ? 0 : found.seconds, NameIn(words));
  } else {
    summary_.CountHit(verify_ ? 0 : found.seconds);
  }
  if (verify_) {
    Verify(socket, job, found);
    return Words{"done"};
  }
  Words answer = {"found"};
  for (const auto& [name, content] : found.files) {
    answer.push_back(name);
    answer.emplace_back(content.data());
  }
  return answer;
}

absl::Status TritonExchange::Make(int socket, const std::string& name, const FrameworkJob& job,
                                  Lease& lease) {
  const absl::Time start = absl::Now();
  absl::StatusOr<NamedFiles> files = AskToMake(socket, job, [&] { lease.GiveWay(); });
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  if (files.ok() && !job.HasSameFiles()) {
    files = absl::AbortedError("a file changed during the compile");
  }
  // After a process that died, the next that waits may have better luck.
  if (!files.ok() && !absl::IsCancelled(files.status())) lease.Fail();
  CUBIND_RETURN_IF_ERROR(files.status());
  CUBIND_RETURN_IF_ERROR(lease.Deposit({*std::move(files), seconds, job.Manifest()}));
  summary_.CountBuild(/*is_link=*/false, name);
  return absl::OkStatus();
}

void TritonExchange::Verify(int socket, const FrameworkJob& job, const Found& found) {
  const absl::StatusOr<NamedFiles> own = AskToMake(socket, job, [] {});
  // A process that died says nothing of the kernel.
  if (absl::IsCancelled(own.status())) return;
  const bool is_same = own.ok() && SameKernel(found.files, *own);
  summary_.CountComparison(job.request().name(), is_same);
  if (!is_same) service_.Reject(found);
}

absl::StatusOr<NamedFiles> TritonExchange::AskToMake(int socket, const FrameworkJob& job,
                                                     const std::function<void()>& on_pause) {
  const auto entry = [&] {
    const absl::MutexLock lock(&mutex_);
    return covered_.emplace(PeerOfSameUser(socket).value_or(0), job.program());
  }();
  const absl::Cleanup forget = [&] {
    const absl::MutexLock lock(&mutex_);
    covered_.erase(entry);
  };
  Say(socket, {"make"});
  const std::optional<std::string> frame = ReceiveWork(socket, on_pause);
  if (!frame) return absl::CancelledError("compile that did not end");
  Words words = WordsOf(*frame);
  if (words.size() % 2 != 1 || words[0] != "made") return absl::AbortedError(kCodeError);
  NamedFiles files;
  for (size_t i = 1; i < words.size(); i += 2)
    files.emplace(words[i], Blob(std::move(words[i + 1])));
  return files;
}

}  // namespace cubind::dropin
