#pragma once

#include <climits>
#include <optional>

#include "absl/strings/string_view.h"

namespace cubind {

// The Protocol Buffers message in `bytes`, or nothing if they hold none.
template <typename Message>
std::optional<Message> ParseMessage(absl::string_view bytes) {
  Message message;
  if (bytes.size() > INT_MAX ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return std::nullopt;
  }
  return message;
}

}  // namespace cubind
