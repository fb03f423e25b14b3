#pragma once

#include "client/wire/summary_gate.h"

namespace cubind::agent {

// For a program that is ending, perhaps with its container: keeps it at the gate while the user's
// daemon is uploading what it made.
void AwaitLastUploads(const SummaryGate& gate);

}  // namespace cubind::agent
