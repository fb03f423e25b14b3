#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/plain/coder.h"

// What guests and their agent say to each other: frames of base/plain/frame_socket.h, each with
// kWireFormat, a MessageKind, and the fields of that message as base/plain/coder.h writes them.
//
// The guest speaks first. While it waits, the agent sends Progress twice a second. When the agent
// has nothing more to say it hangs up, and the guest does by itself whatever is left to do.
namespace cubind {

// No contract, but it changes with any message: an upgrade can bring a new guest to an old agent.
// guest/python/_cubind_deposits.py has it too, and the numbers of the kinds that it uses.
inline constexpr uint32_t kWireFormat = 0xcb1d0006;

enum class MessageKind : uint8_t {
  kProgress,
  kTally,
  kDepositQuery,
  kDepositAnswer,
  kMadeFiles,
  kCompilerCall,
  kCompilerReply,
  kToolCall,
  kToolOrder,
  kToolReport,
  kGreeting,
  kLibraryBuild,
  kLibraryReply,
  kTurnQuery,
  kTurnAnswer,
};

struct Progress {
  static constexpr MessageKind kKind = MessageKind::kProgress;
  // Lines for standard error, which the agent does not have.
  std::string notices;
};

template <typename Message>
std::string Encode(const Message& message) {
  return EncodeFields(kWireFormat, Message::kKind, message);
}

// Nothing, and at no cost, if the frame holds another kind.
template <typename Message>
std::optional<Message> Decode(std::string_view frame) {
  FieldReader reader(frame);
  uint32_t format = 0;
  MessageKind kind{};
  if (!reader(format, kind) || format != kWireFormat || kind != Message::kKind) return std::nullopt;
  std::optional<Message> message(std::in_place);
  if (!reader(*message) || !reader.at_end()) message.reset();
  return message;
}

}  // namespace cubind
