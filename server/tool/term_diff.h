#pragma once

#include "absl/strings/string_view.h"
#include "records.pb.h"
#include "server/tool/differences.h"

namespace cubind {

// Whether a deposit's term only describes its input, and is no part of the key.
inline bool IsNote(absl::string_view term) { return !term.empty() && term.front() == '\0'; }

// Compares the terms and inputs of two deposits, by the conventions of DepositRequest.terms.
void CompareDeposits(const records::Task& before, const records::Task& after, Differences& found);

}  // namespace cubind
