#pragma once

#include "client/agent/guest.h"
#include "client/wire/turn_messages.h"

namespace cubind::agent {

// Answers when the guest's turn has come, and returns when it is over.
void GiveTurn(const TurnQuery& query, Guest& guest);

}  // namespace cubind::agent
