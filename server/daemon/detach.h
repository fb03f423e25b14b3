#pragma once

namespace cubind {

// Frees a daemon that a client started from that client. Call it before any thread exists.
//
// Only a new process returns from it. The old one exits, so the client has no child to reap,
// and reads standard error until ReleaseStarter closes it.
void Detach();

// Tells the client that the daemon is ready.
void ReleaseStarter();

}  // namespace cubind
