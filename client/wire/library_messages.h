#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/wire/message.h"
#include "client/wire/order.h"
#include "client/wire/settings.h"
#include "cubind/error.h"

// Builds for libcubind.so, which starts an agent of its own as `cubind-agent library FORMAT`.
//
// That has one socket as its standard streams. It writes a NUL there when it is ready, or else why
// it is not, and ends when the socket does. Each byte that it receives there brings another socket,
// on which come a Greeting and then any number of LibraryBuilds.
namespace cubind {

inline constexpr char kLibraryArgument[] = "library";

struct Greeting {
  static constexpr MessageKind kKind = MessageKind::kGreeting;
  // The sockets of one Client share a connection to the server.
  uint64_t client = 0;
  Settings settings;
};

// The bytes of a Content that has a label.
struct LabelledBytes {
  std::string_view label;
  std::string_view data;
};

struct LibraryBuild {
  static constexpr MessageKind kKind = MessageKind::kLibraryBuild;
  Order order;
  Work work;
  std::vector<LabelledBytes> bytes;
};

// Larger code follows the reply in a frame of its own, which spares each side a copy.
inline constexpr size_t kLargestCodeInReply = 32 << 10;

struct LibraryReply {
  static constexpr MessageKind kKind = MessageKind::kLibraryReply;
  // The request is to be sent again, with all of its LabelledBytes.
  bool lacks_bytes = false;
  // Without an error, there is a result for each target.
  std::string error;
  ErrorCode code = ErrorCode::kInternal;
  // The service is there, and cannot take this one request.
  bool is_declined = false;
  std::vector<Built> results;
};

}  // namespace cubind
