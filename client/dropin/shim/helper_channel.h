#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/dropin/frames.h"
#include "client/dropin/shim/library.h"

// The shim's way to its helper. Each request has a connection of its own, so the program is left
// with no descriptor to close by mistake or to share with a forked child.
namespace cubind::dropin {

// Asks for a job of `library`'s. Any trouble is a kDeclined.
Reply AskHelper(Request request, const Library& library);

inline constexpr char kUnusualCall[] = "unusual call";

// Counts a call that went to the program's own library.
void ReportPassed(std::string_view reason);

// Whether two cubins, or two texts of PTX, are the same code. If not, the helper reports it, and
// the results of `receipts` are never served again.
bool IsSameCode(const std::string& name, const std::string& served, const std::string& real,
                std::vector<std::string> receipts);

}  // namespace cubind::dropin
