#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "base/arch.h"
#include "server/config.h"
#include "server/toolchain.h"

namespace cubind {

// What a request asks of its toolchain.
struct ToolchainNeeds {
  absl::Span<const Arch> targets;
  bool compiler = false;
  bool linker = false;
  // Whether the client's driver would have to compile the output, as it must PTX.
  bool gives_ptx = false;
};

// The toolchains that a server offers. One whose libraries change on disk is loaded anew.
// Thread-safe.
class ToolchainSet {
 public:
  // Fails if a toolchain that the operator named does not work, or if a server that cannot be
  // given one later has none.
  static absl::StatusOr<std::unique_ptr<ToolchainSet>> Load(const Config& config);

  absl::StatusOr<std::shared_ptr<Toolchain>> Choose(const v1::ToolchainChoice& choice,
                                                    const ToolchainNeeds& needs);

  // Adds the toolchains, and the problems of those that do not work.
  void Describe(v1::Description& description);

 private:
  // A place on disk, and the toolchain that is there now.
  class Slot {
   public:
    Slot(ToolchainLayout layout, bool is_offered)
        : layout_(std::move(layout)), is_offered_(is_offered) {}

    absl::StatusOr<std::shared_ptr<Toolchain>> Current();
    const ToolchainLayout& layout() const { return layout_; }
    // False for one that a client named by its path, which serves only those who name it.
    bool is_offered() const { return is_offered_; }

   private:
    const ToolchainLayout layout_;
    const bool is_offered_;
    absl::Mutex mutex_;
    absl::StatusOr<std::shared_ptr<Toolchain>> toolchain_ ABSL_GUARDED_BY(mutex_);
    std::vector<std::pair<std::string, std::optional<FileStamp>>> failed_stamps_
        ABSL_GUARDED_BY(mutex_);
    absl::Time next_try_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  };
  using Slots = std::vector<std::shared_ptr<Slot>>;

  explicit ToolchainSet(bool takes_paths) : takes_paths_(takes_paths) {}

  absl::Status Offer(const std::string& folder, size_t workers);
  absl::StatusOr<Slots> Candidates(const v1::ToolchainChoice& choice, const ToolchainNeeds& needs);
  absl::StatusOr<std::shared_ptr<Slot>> SlotFor(const ToolchainLayout& layout);
  Slots AllSlots();

  const bool takes_paths_;
  // Why no toolchain is offered, if none is.
  absl::Status no_default_;
  absl::Mutex mutex_;
  Slots slots_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cubind
