#include "client/library/relay_session.h"

#include <atomic>
#include <cstdio>

#include "base/plain/frame_socket.h"
#include "base/plain/strings.h"

namespace cubind {
namespace {

constexpr int kMaxAttempts = 3;
constexpr size_t kMaxIdleLines = 32;

constinit std::atomic<uint64_t> clients = 0;

std::optional<RelayReply> Ask(const Socket& socket, const std::string& request) {
  if (request.size() > kMaxFrameSize) {
    throw Error(ErrorCode::kLimitExceeded,
                Concat("the program has more than ", kMaxFrameSize, " bytes"));
  }
  if (!SendFrame(socket.get(), request, kEndlessPatience)) return std::nullopt;
  std::optional<RelayReply> reply = ReceiveReply(socket.get());
  if (reply && !reply->notices.empty()) std::fputs(reply->notices.c_str(), stderr);
  return reply;
}

}  // namespace

RelaySession::RelaySession(const ClientOptions& options, std::vector<std::string> library_folders)
    : greeting_(EncodeFields(RelayGreeting{++clients, options})),
      library_folders_(std::move(library_folders)) {}

std::vector<Built> RelaySession::Build(const Order& order, const Work& work) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    if (std::optional<RelayReply> reply = Exchange(order, work)) {
      if (reply->is_declined) throw DeclinedRequest(reply->error);
      if (!reply->error.empty()) throw Error(reply->code, reply->error);
      return std::move(reply->results);
    }
    const std::lock_guard lock(mutex_);
    relay_.reset();
    idle_.clear();
  }
  throw DeclinedRequest("cubind-relay keeps ending before it answers");
}

std::optional<RelayReply> RelaySession::Exchange(const Order& order, const Work& work) {
  Line line = TakeLine();
  if (!line.socket) return std::nullopt;
  std::vector<LabelledBytes> bytes;
  std::optional<RelayReply> reply = Ask(*line.socket, EncodeFields(order, work, bytes));
  if (reply && reply->lacks_bytes) {
    ForEachContent(work, [&](const Content& content) {
      if (!content.label().empty()) bytes.push_back({content.label(), content.data()});
    });
    reply = Ask(*line.socket, EncodeFields(order, work, bytes));
  }
  const std::lock_guard lock(mutex_);
  if (reply && line.relay == relay_ && idle_.size() < kMaxIdleLines) {
    idle_.push_back(std::move(line));
  }
  return reply;
}

RelaySession::Line RelaySession::TakeLine() {
  std::unique_lock lock(mutex_);
  if (!relay_ || !relay_->CanActForProgram()) {
    idle_.clear();
    relay_.reset();
    relay_ = RelayProcess::Get(library_folders_);
  }
  if (!idle_.empty()) {
    Line line = std::move(idle_.back());
    idle_.pop_back();
    return line;
  }
  Line line{relay_};
  lock.unlock();
  line.socket = line.relay->Connect();
  if (line.socket && !SendFrame(line.socket->get(), greeting_, kEndlessPatience)) return {};
  return line;
}

}  // namespace cubind
