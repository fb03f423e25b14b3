#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/limits.h"
#include "server/caller/mailbox.h"
#include "server/caller/peer.h"

namespace cubind {

// The line to the client of one request.
struct Conversation {
  // For a job's thread: has the request's thread run `errand`, and waits for that. Fails with
  // CANCELLED if the client has left or keeps silent.
  absl::Status Run(std::function<absl::Status()> errand) {
    return mailbox.Run(std::move(errand), std::min(absl::Seconds(10), limits.job_timeout));
  }

  // For the request's own thread, until it closes the mailbox.
  Peer& peer;
  const Limits& limits;
  Mailbox mailbox;
};

}  // namespace cubind
