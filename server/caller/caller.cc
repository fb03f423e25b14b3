#include "server/caller/caller.h"

#include "base/status.h"

namespace cubind {
namespace {

// How soon a request notices that its client has gone.
constexpr absl::Duration kLivenessPeriod = absl::Milliseconds(100);

}  // namespace

absl::Status Caller::ServeUntil(const std::function<bool()>& is_done) {
  // Storing waits until here, so that the job need not wait for it.
  blobs_.Share();
  while (!is_done()) {
    if (conversation_.peer.IsGone()) return absl::CancelledError("the client has gone");
    CUBIND_RETURN_IF_ERROR(conversation_.mailbox.Serve(kLivenessPeriod));
    blobs_.Share();
  }
  return absl::OkStatus();
}

}  // namespace cubind
