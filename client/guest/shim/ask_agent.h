#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/guest/shim/library.h"
#include "client/wire/compiler_messages.h"
#include "client/wire/tally.h"

// The shim's way to its agent. Each request has a connection of its own, so the program is left
// with no descriptor to close by mistake or to share with a forked child.
namespace cubind::shim {

// Asks for a job of `library`'s. Any trouble is a kDeclined.
CompilerReply AskAgent(CompilerCall request, const Library& library);

inline constexpr char kUnusualCall[] = "unusual call";

// Counts a call that went to the program's own library.
void ReportPassed(const char* tool, std::string_view reason);

// The same for code that NVIDIA's libraries give NVRTC by a private entry point. No cache can hold
// it, so like any compiler that is not served it is no miss.
void ReportPrivateCompile();

// Whether two cubins, or two texts of PTX, are the same code. If not, the agent reports it, and
// the results of `receipts` are never served again.
bool IsSameCode(const std::string& name, const std::string& served, const std::string& real,
                std::vector<std::string> receipts);

}  // namespace cubind::shim
