// The shim and its helper each decode what the other sends, and the helper compares the code in it.

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "client/dropin/frames.h"
#include "client/dropin/helper/same_code.h"

using cubind::dropin::DecodeReply;
using cubind::dropin::DecodeRequest;
using cubind::dropin::SameCode;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view frame(reinterpret_cast<const char*>(data), size);
  // A message has one encoding.
  if (const auto request = DecodeRequest(frame); request && Encode(*request) != frame) std::abort();
  if (const auto reply = DecodeReply(frame); reply && Encode(*reply) != frame) std::abort();

  const absl::string_view whole(frame.data(), frame.size());
  const absl::string_view first = whole.substr(0, size / 2);
  const absl::string_view second = whole.substr(size / 2);
  if (SameCode(first, second) != SameCode(second, first)) std::abort();
  return 0;
}
