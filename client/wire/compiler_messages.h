#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/wire/message.h"

// A program's own call of NVRTC or nvJitLink. The shim sends a CompilerCall, and gets a
// CompilerReply if the agent can serve it.
namespace cubind {

// An in-memory header, a link's input, or a name expression with its lowered name.
struct CallItem {
  std::string name;
  std::string data;
  uint32_t type = 0;  // An input's nvJitLinkInputType.

  bool operator==(const CallItem&) const = default;
};

struct CompilerCall {
  static constexpr MessageKind kKind = MessageKind::kCompilerCall;
  enum class Kind : uint32_t {
    kCompile,   // `text` is the source, and `items` are the headers.
    kLink,      // `items` are the inputs.
    kAssemble,  // Whether nvJitLink would accept the one PTX in `items`.
    kCompare,   // `items` are what was served and what the program's library made.
    kLast = kCompare,
  };

  Kind kind = Kind::kCompile;
  std::string library;
  std::string file_system;  // See FileSystemView.
  std::string working_directory;
  std::string name;
  std::string text;
  std::vector<std::string> options;
  std::vector<std::string> name_expressions;
  std::vector<CallItem> items;
  // With kCompare: those of the results that are to blame for a difference.
  std::vector<std::string> receipts;
  int32_t utc_offset_seconds = 0;

  bool operator==(const CompilerCall&) const = default;
};

struct CompilerReply {
  static constexpr MessageKind kKind = MessageKind::kCompilerReply;
  enum class Kind : uint32_t {
    kDeclined,  // Use the program's own library.
    kServed,
    kServedToVerify,  // Also run the program's own library, and send kCompare.
    kLast = kServedToVerify,
  };

  Kind kind = Kind::kDeclined;
  uint32_t status = 0;  // A compile's nvrtcResult.
  // Each is empty if the job did not make it. PTX and the log end in NUL, as NVRTC gives them.
  std::string cubin;
  std::string ptx;
  std::string ltoir;
  std::string log;
  std::vector<CallItem> lowered_names;
  // With kServedToVerify: what the service calls this result.
  std::string receipt;

  bool operator==(const CompilerReply&) const = default;
};

}  // namespace cubind
