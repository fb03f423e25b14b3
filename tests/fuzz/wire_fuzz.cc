// Guests and their agent each decode what the other sends, and the agent compares the code in it.

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "client/agent/compare/same_code.h"
#include "client/wire/compiler_messages.h"
#include "client/wire/deposit_messages.h"
#include "client/wire/library_messages.h"
#include "client/wire/tally.h"
#include "client/wire/tool_messages.h"

namespace cubind {
namespace {

// A message has one encoding.
template <typename... Messages>
void DecodeAsEach(std::string_view fields) {
  const auto check = [&]<typename Message>() {
    const std::string frame = EncodeFields(kWireFormat, Message::kKind).append(fields);
    if (const auto message = Decode<Message>(frame); message && Encode(*message) != frame)
      std::abort();
  };
  (check.template operator()<Messages>(), ...);
}

void Check(std::string_view bytes) {
  DecodeAsEach<Progress, Tally, DepositQuery, DepositAnswer, MadeFiles, CompilerCall, CompilerReply,
               ToolCall, ToolOrder, ToolReport, Greeting, LibraryReply>(bytes);
  Decode<LibraryBuild>(EncodeFields(kWireFormat, LibraryBuild::kKind).append(bytes));

  const absl::string_view whole(bytes.data(), bytes.size());
  const absl::string_view first = whole.substr(0, whole.size() / 2);
  const absl::string_view second = whole.substr(whole.size() / 2);
  if (agent::SameCode(first, second) != agent::SameCode(second, first)) std::abort();
}

}  // namespace
}  // namespace cubind

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cubind::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
