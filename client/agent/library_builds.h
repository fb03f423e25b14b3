#pragma once

#include "client/agent/guest.h"
#include "client/wire/library_messages.h"

namespace cubind::agent {

// Answers the builds of one of libcubind.so's sockets by asking the server, until that closes.
void ServeLibrary(const Greeting& greeting, Guest& guest);

}  // namespace cubind::agent
