#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/plain/frame_socket.h"

// What the shim and its helper say to each other. Both come from one build, so the format is not
// a contract. A connection carries one request, any number of kWorking replies and a last reply.
namespace cubind::dropin {

// The name of the helper's abstract socket.
inline constexpr char kSocketVariable[] = "CUBIND_RUN_SOCKET";
// The id of the process whose end brings the summary, if one was asked for.
inline constexpr char kSummaryVariable[] = "CUBIND_RUN_SUMMARY_PID";

// A reason for passing a call through that both sides give.
inline constexpr char kCodeError[] = "code that does not build";

// An in-memory header, a link's input, or a name expression with its lowered name.
struct Item {
  std::string name;
  std::string data;
  uint32_t type = 0;  // An input's nvJitLinkInputType.

  bool operator==(const Item&) const = default;
};

struct Request {
  enum class Kind : uint32_t {
    kCompile,   // `text` is the source, and `items` are the headers.
    kLink,      // `items` are the inputs.
    kAssemble,  // Whether nvJitLink would accept the one PTX in `items`.
    kCompare,   // `items` are what was served and what the program's library made.
    kPassed,    // The shim passed a call through. `text` says why.
    kLast = kPassed,
  };

  Kind kind = Kind::kCompile;
  std::string library;
  std::string file_system;  // See FileSystemView.
  std::string working_directory;
  std::string name;
  std::string text;
  std::vector<std::string> options;
  std::vector<std::string> name_expressions;
  std::vector<Item> items;
  // With kCompare: those of the results that are to blame for a difference.
  std::vector<std::string> receipts;
  uint32_t utc_offset_seconds = 0;  // The bits of an int32_t.

  bool operator==(const Request&) const = default;
};

struct Reply {
  enum class Kind : uint32_t {
    kDeclined,  // Use the program's own library.
    kWorking,   // Another reply follows. `log` has lines for the user, if any.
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
  std::vector<Item> lowered_names;
  // With kServedToVerify: what the service calls this result.
  std::string receipt;

  bool operator==(const Reply&) const = default;
};

std::string Encode(const Request& request);
std::string Encode(const Reply& reply);
std::optional<Request> DecodeRequest(std::string_view frame);
std::optional<Reply> DecodeReply(std::string_view frame);

// An address in the abstract namespace, which leaves no file behind.
struct SocketAddress {
  explicit SocketAddress(std::string_view name);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{};
  socklen_t size = 0;
};

// The peer's process id, if it runs as this process's user. Anyone can reach an abstract socket.
std::optional<pid_t> PeerOfSameUser(int socket);

}  // namespace cubind::dropin
