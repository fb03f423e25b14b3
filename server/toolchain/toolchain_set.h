#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/config.h"
#include "server/toolchain/toolchain_choice.h"

namespace cubind {

using Toolkits = google::protobuf::RepeatedPtrField<v1::Toolkit>;

// The toolchains that a server offers, and those that its clients have named. One whose files
// change is loaded anew, and one that appears in a server's folders is offered too.
// Thread-safe.
class ToolchainSet {
 public:
  // The arguments must outlive this.
  ToolchainSet(const Config& config, Tier& cache, DigestMemo& digests, Toolchain::Trial trial)
      : config_(config), cache_(cache), digests_(digests), trial_(std::move(trial)) {}

  // Finds the server's own. Unless it was started on demand, they must exist and work.
  absl::Status Start();

  // `toolkits` are the client's. They say what they hold, so a look-up need not look at them.
  Candidate Choose(const v1::ToolchainChoice& choice, const ToolchainNeeds& needs,
                   const Toolkits& toolkits, bool is_lookup = false);

  // Tries each that the client could get, and adds it or its problem. Fails only if the client has
  // to hand a library over.
  absl::Status Describe(const Toolkits& toolkits, v1::Description& description);

 private:
  // A place on disk, and the toolchain that was last found there.
  struct Place {
    ToolchainLayout layout;
    // What a client says is there. It must be true of what is loaded.
    std::optional<v1::Toolkit> claim;
    absl::Mutex mutex;
    Candidate toolchain ABSL_GUARDED_BY(mutex) = absl::UnknownError("");
    std::optional<LayoutStamps> stamps_at_failure ABSL_GUARDED_BY(mutex);
    absl::Time next_try ABSL_GUARDED_BY(mutex) = absl::InfinitePast();
  };
  using Places = std::vector<std::shared_ptr<Place>>;

  Candidate ChooseNow(const v1::ToolchainChoice& choice, const ToolchainNeeds& needs,
                      const Toolkits& toolkits, bool is_lookup);
  // Offers the working toolchains that have appeared in an operator's folders.
  void Rescan();
  Places Offered();
  absl::StatusOr<Places> PlacesFor(const v1::ToolchainChoice& choice, const Toolkits& toolkits);
  // Finds it among those named lately, or adds it.
  std::shared_ptr<Place> Named(const std::string& name, const std::function<void(Place&)>& fill);
  std::shared_ptr<Place> Named(const ToolchainLayout& layout);
  Candidate Current(Place& place, bool is_lookup);
  absl::StatusOr<Toolchain> Identify(const Place& place);

  const Config& config_;
  Tier& cache_;
  DigestMemo& digests_;
  const Toolchain::Trial trial_;
  // Both are fixed by Start. The status says why none is offered, if none is.
  std::vector<std::string> folders_;
  absl::Status no_default_;
  absl::Mutex rescan_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  absl::Mutex mutex_;
  Places offered_ ABSL_GUARDED_BY(mutex_);
  // Most recently used first.
  std::list<std::pair<std::string, std::shared_ptr<Place>>> named_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
