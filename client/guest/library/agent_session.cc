#include "client/guest/library/agent_session.h"

#include <atomic>

#include "base/plain/frame_socket.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 3;
constexpr size_t kMaxIdleLines = 32;

constinit std::atomic<uint64_t> clients = 0;

// The request is a LibraryBuild, written without a copy of its work.
std::optional<LibraryReply> Ask(const AgentLine& agent, const auto&... fields) {
  const std::string request = EncodeFields(kWireFormat, LibraryBuild::kKind, fields...);
  if (request.size() > kMaxFrameSize) {
    throw Error(ErrorCode::kLimitExceeded,
                Concat("the program has more than ", kMaxFrameSize, " bytes"));
  }
  std::optional<LibraryReply> reply = Decode<LibraryReply>(agent.Exchange(request));
  for (size_t i = 0; reply && i < reply->results.size(); ++i) {
    if (!reply->results[i].data_follows) continue;
    std::optional<std::string> code = ReceiveFrame(agent.socket(), kEndlessPatience);
    if (!code) return std::nullopt;
    reply->results[i].data = *std::move(code);
  }
  return reply;
}

}  // namespace

AgentSession::AgentSession(const Settings& settings, std::vector<std::string> library_folders)
    : greeting_(Encode(Greeting{++clients, settings})),
      library_folders_(std::move(library_folders)) {}

std::vector<Built> AgentSession::Build(const Order& order, const Work& work) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (std::optional<LibraryReply> reply = Exchange(order, work)) {
      if (reply->is_declined) throw DeclinedRequest(reply->error);
      if (!reply->error.empty()) throw Error(reply->code, reply->error);
      return std::move(reply->results);
    }
    const std::lock_guard lock(mutex_);
    agent_.reset();
    idle_.clear();
  }
  throw DeclinedRequest("cubind-agent keeps ending before it answers");
}

std::optional<LibraryReply> AgentSession::Exchange(const Order& order, const Work& work) {
  Line line = TakeLine();
  std::vector<LabelledBytes> bytes;
  std::optional<LibraryReply> reply = Ask(line.end, order, work, bytes);
  if (reply && reply->lacks_bytes) {
    ForEachContent(work, [&](const Content& content) {
      if (!content.label().empty()) bytes.push_back({content.label(), content.data()});
    });
    reply = Ask(line.end, order, work, bytes);
  }
  const std::lock_guard lock(mutex_);
  if (reply && line.agent == agent_ && idle_.size() < kMaxIdleLines) {
    idle_.push_back(std::move(line));
  }
  return reply;
}

AgentSession::Line AgentSession::TakeLine() {
  std::unique_lock lock(mutex_);
  if (!agent_ || !agent_->CanActForProgram()) {
    idle_.clear();
    agent_.reset();
    agent_ = AgentProcess::Get(library_folders_);
  }
  if (!idle_.empty()) {
    Line line = std::move(idle_.back());
    idle_.pop_back();
    return line;
  }
  Line line{agent_};
  lock.unlock();
  line.end = AgentLine(line.agent->Connect());
  SendFrame(line.end.socket(), greeting_, kEndlessPatience);
  return line;
}

}  // namespace cubind
